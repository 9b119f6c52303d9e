//! Edits Codex's `config.toml`, leaving all that is the user's as it was written.

use toml_edit::{DocumentMut, Item, TableLike, Value};

const TEMPLATE: &str = include_str!("../../../../.codex/config.toml");
const THREAD_LIMIT: &str = "max_concurrent_threads_per_session";

type Edit<T> = Result<T, String>;

fn parse(text: &str) -> Edit<DocumentMut> {
    text.parse()
        .map_err(|cause: toml_edit::TomlError| cause.to_string())
}

fn find<'a>(document: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
}

/// How many sub-agents a config lets run at once, in any of its spellings.
fn thread_limit(document: &DocumentMut) -> Option<i64> {
    let paths: [&[&str]; 3] = [
        &["features", "multi_agent_v2", THREAD_LIMIT],
        &["agents", THREAD_LIMIT],
        &["agents", "max_threads"],
    ];
    paths
        .iter()
        .find_map(|path| find(document, path)?.as_integer())
}

/// Adds what is missing of hcx's settings. `program` is the server's command, if it is to be added at all.
/// `underneath` is the user's config where this one overrides it, so that no limit of theirs is lowered.
pub fn install(text: &str, program: Option<&str>, underneath: &str) -> Edit<String> {
    let mut document = parse(text)?;
    let mut ours = parse(TEMPLATE)?;
    let underneath = parse(underneath).unwrap_or_default();
    // The user reaches a server over HTTP, and Codex refuses an entry with a command too.
    let is_remote = |config| find(config, &["mcp_servers", "hcx", "url"]).is_some();
    let program = if !is_remote(&document) && !is_remote(&underneath) {
        program
    } else {
        None
    };
    let depth = find(&underneath, &["agents", "max_depth"]).and_then(Item::as_integer);
    for (key, inherited) in [
        (THREAD_LIMIT, thread_limit(&underneath)),
        ("max_depth", depth),
    ] {
        let is_settled = inherited >= ours["agents"][key].as_integer()
            || key == THREAD_LIMIT && thread_limit(&document).is_some();
        if is_settled && let Some(agents) = ours["agents"].as_table_mut() {
            agents.remove(key);
        }
    }
    ours.retain(|key, item| {
        (key == "agents" || program.is_some()) && item.as_table().is_some_and(|it| !it.is_empty())
    });
    add_missing(
        document.as_table_mut(),
        ours.as_table(),
        !text.trim().is_empty(),
    )?;
    if let Some(program) = program {
        let server = &mut document["mcp_servers"]["hcx"];
        // A command that the user chose stays, unless it is a path to an hcx that has since moved.
        if program != "hcx"
            && server["command"]
                .as_str()
                .is_some_and(|old| old != program && (old == "hcx" || old.ends_with("/hcx")))
        {
            server["command"] = toml_edit::value(program);
        }
        let passed = server["env_vars"]
            .as_array_mut()
            .ok_or("mcp_servers.hcx.env_vars is not a list")?;
        for variable in crate::config::server_variables() {
            if !passed.iter().any(|it| it.as_str() == Some(&variable)) {
                passed.push(variable);
            }
        }
    }
    Ok(document.to_string())
}

fn add_missing(table: &mut dyn TableLike, ours: &toml_edit::Table, is_appended: bool) -> Edit<()> {
    for (name, item) in ours {
        let (Some(key), inner) = (ours.key(name), item.as_table()) else {
            continue;
        };
        if !table.contains_key(name) {
            // A fresh table has no place in the template's order, so it goes after the user's.
            let fresh = inner.map(|inner| {
                let mut fresh = toml_edit::Table::new();
                fresh.set_implicit(inner.is_implicit());
                fresh.set_position(is_appended.then_some(isize::MAX));
                Item::Table(fresh)
            });
            table.insert(name, fresh.unwrap_or_else(|| item.clone()));
            // Only a table with a header has room for a comment.
            if inner.is_none()
                && !is_appended
                && let Some(mut added) = table.key_mut(name)
            {
                *added.leaf_decor_mut() = key.leaf_decor().clone();
            }
        }
        if let Some(inner) = inner {
            let theirs = table
                .get_mut(name)
                .and_then(Item::as_table_like_mut)
                .ok_or(format!("{name} is not a table"))?;
            add_missing(theirs, inner, is_appended)?;
        }
    }
    Ok(())
}

/// Removes hcx's entries from Codex's config. `record` holds the file as it was before and after the install, and
/// what the install added is removed unless the user has changed it since. With no record, only hcx's MCP server goes.
pub fn uninstall(text: &str, record: Option<(&str, &str)>) -> Edit<String> {
    let (original, installed) = record.unwrap_or(("", "[mcp_servers.hcx]"));
    let mut document = parse(text)?;
    let original = parse(original)?;
    let installed = parse(installed)?;
    let before = document.to_string();
    remove_added(
        document.as_table_mut(),
        Some(original.as_item()),
        installed.as_table(),
    );
    Ok(Some(document.to_string())
        .filter(|after| *after != before)
        .unwrap_or(text.into()))
}

fn remove_added(table: &mut dyn TableLike, original: Option<&Item>, installed: &dyn TableLike) {
    let bare = |item: &Item| {
        item.as_value()
            .map(|value: &Value| value.clone().decorated("", "").to_string())
    };
    for (name, item) in installed.iter() {
        let (original, Some(current)) = (original.and_then(|it| it.get(name)), table.get_mut(name))
        else {
            continue;
        };
        let is_spent = match (current.as_table_like_mut(), item.as_table_like()) {
            (Some(inner), Some(installed)) => {
                remove_added(inner, original, installed);
                // A table that was not empty then, and is now, held only what another route has taken out.
                let is_emptied = inner.is_empty()
                    && original
                        .and_then(Item::as_table_like)
                        .is_none_or(|it| !it.is_empty());
                // What is left of the server's table would not parse without its command.
                is_emptied || name == "hcx" && original.is_none()
            }
            _ => original.is_none() && bare(current) == bare(item),
        };
        if is_spent {
            table.remove(name);
        }
    }
}
