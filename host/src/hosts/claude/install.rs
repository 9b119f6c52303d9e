//! Puts hcx into Claude Code's files and takes it out again.

use std::path::PathBuf;

use serde_json::json;

use super::entries::JsonEntries;
use super::{program, settings};
use crate::config::Settings;
use crate::config::edits::Edits;
use crate::conventions::SETTINGS_FOLDER;
use crate::domain::{Code, Digest, Result};
use crate::hosts::install::{Manifest, Part, Starter};
use crate::hosts::setup::{Install, Installed, Place, Route, Uninstall};
use crate::os::process;

fn folder(place: &Place, route: &Route) -> PathBuf {
    if *route == Route::Project {
        place.project.root.join(".claude")
    } else {
        program::home()
    }
}

pub fn manifest_file(place: &Place, route: &Route) -> PathBuf {
    place.home.root.join("installs").join(format!(
        "claude-{}.json",
        Digest::of(folder(place, route).as_os_str().as_encoded_bytes())
    ))
}

fn parts(
    place: &Place,
    route: &Route,
    settings: &Settings,
    fails_closed: bool,
) -> Result<Vec<(PathBuf, Part<JsonEntries>)>> {
    let (root, folder) = (&place.project.root, folder(place, route));
    let mut parts = if *route == Route::Project {
        let mut entries = settings::entries("hcx", fails_closed);
        // Claude Code's sandbox knows only its own settings. This has no effect while it is off.
        entries["sandbox"] =
            json!({ "filesystem": { "denyWrite": [format!("./{SETTINGS_FOLDER}")] } });
        // Only the local file is loaded by a Claude Code that starts in a subfolder. A hook that is in both runs once.
        let mut local = entries.clone();
        local["enabledMcpjsonServers"] = json!(["hcx"]);
        let server = json!({ "mcpServers": { "hcx": settings::server("hcx") } });
        [
            (settings::SHARED, entries),
            (settings::LOCAL, local),
            (".mcp.json", server),
        ]
        .map(|(name, entries)| (root.join(name), Part::Entries(JsonEntries(entries))))
        .into()
    } else {
        vec![(
            folder.join("settings.json"),
            Part::Entries(JsonEntries(settings::entries(
                &settings::own_program()?,
                fails_closed,
            ))),
        )]
    };
    for (name, agent) in settings::agents(settings) {
        let text = format!(
            "---\nname: {name}\ndescription: {}\n---\n{}\n",
            agent["description"],
            agent["prompt"].as_str().unwrap_or_default()
        );
        parts.push((folder.join(format!("agents/{name}.md")), Part::Whole(text)));
    }
    parts.extend(settings::skills().map(|(name, text)| {
        (
            folder.join(format!("skills/{name}/SKILL.md")),
            Part::Whole(text),
        )
    }));
    Ok(parts)
}

pub fn install(place: &Place, install: &Install) -> Result<Installed> {
    let route = &install.route;
    if !can_take(place, route) {
        return Code::InvalidArgument.refuse(
            "hcx goes into Claude Code for one project, or for the user.",
            "Run `hcx init` inside a project, or `hcx install --user`.",
        );
    }
    let file = manifest_file(place, route);
    let mut manifest = Manifest::load(&file)?;
    let fails_closed = install.fails_closed
        || settings::fails_closed(&settings::read(&folder(place, route).join("settings.json")));
    let mut parts = parts(place, route, &place.settings(route)?, fails_closed)?;
    let starter = (*route == Route::Project).then(|| Starter::new(&place.project.root, install));
    parts.extend(starter.clone().map(|starter| {
        (
            place.project.settings_file(),
            Part::Settings(starter.into()),
        )
    }));
    let mut kept = vec![];
    let changes = Edits::apply(install.dry_run, |edits| {
        kept = manifest.put(edits, parts)?;
        if *route == Route::User && !install.dry_run {
            remove_users_server()?;
            change_servers(&[
                "add-json",
                "hcx",
                &settings::server(&settings::own_program()?).to_string(),
            ])?;
        }
        manifest.save(edits, route, &file)
    })?;
    let steps = match starter.filter(|_| !install.dry_run) {
        Some(starter) => starter.steps(place, install.is_team)?,
        None => vec![],
    };

    Ok(Installed {
        changes,
        kept,
        steps,
    })
}

fn remove_users_server() -> Result<()> {
    if settings::read(&program::state_file())["mcpServers"]["hcx"].is_object() {
        change_servers(&["remove", "hcx"])?;
    }
    Ok(())
}

/// Claude Code keeps the user's servers in a file that it rewrites all the time, so it is asked to change that itself.
fn change_servers(arguments: &[&str]) -> Result<()> {
    let ran = crate::hosts::anonymous(program::find()?)
        .arg("mcp")
        .args(arguments)
        .args(["--scope", "user"])
        .output()
        .map_err(|cause| process::unstartable("claude", cause))?;
    if ran.status.success() {
        return Ok(());
    }
    Code::InvalidState.refuse(
        format!(
            "`claude mcp` failed: {}",
            String::from_utf8_lossy(&ran.stderr).trim()
        ),
        "Run it yourself to see more.",
    )
}

pub fn uninstall(place: &Place, uninstall: &Uninstall) -> Result<Installed> {
    let route = &uninstall.route;
    if !can_take(place, route) {
        return Ok(Installed::default());
    }
    let file = manifest_file(place, route);
    let (manifest, mut kept) = (Manifest::load(&file)?, vec![]);
    let parts = parts(place, route, &place.settings_or_defaults(route)?, false)?;
    let changes = Edits::apply(uninstall.dry_run, |edits| {
        let removal = manifest.plan_removal(edits, parts, place, uninstall)?;
        if *route == Route::User && !uninstall.dry_run {
            remove_users_server()?;
        }
        kept = manifest.remove(edits, removal, &file)?;
        Ok(())
    })?;
    Ok(Installed {
        changes,
        kept,
        steps: vec![],
    })
}

/// In the home folder, a project's `.claude` would be the user's own.
fn can_take(place: &Place, route: &Route) -> bool {
    match route {
        Route::Project => folder(place, route) != program::home(),
        Route::User => true,
        Route::Plugin { .. } => false,
    }
}
