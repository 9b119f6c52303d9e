//! Merges the `[roles]` tables. A project can narrow a list that the user has set, and cannot add to it.

use std::collections::BTreeMap;

use crate::config::file::File;
use crate::config::settings::Role;
use crate::domain::{Result, text};

fn default_roles() -> BTreeMap<String, Role> {
    let words = |list: &str| list.split_whitespace().map(String::from).collect();
    let role = |name: &str, model, efforts, may_spawn| {
        (
            name.into(),
            Role {
                models: words(model),
                efforts: words(efforts),
                may_spawn: words(may_spawn),
            },
        )
    };
    BTreeMap::from([
        role("sol", "gpt-5.6-sol", "high xhigh max", "terra reviewer"),
        role("terra", "gpt-5.6-terra", "xhigh max", "luna reviewer"),
        role("luna", "gpt-5.6-luna", "high xhigh max", ""),
        role("reviewer", "gpt-5.6-luna", "high xhigh max", ""),
    ])
}

pub fn roles(user: &File, project: &File) -> Result<BTreeMap<String, Role>> {
    let mut roles = default_roles();
    for name in user.roles.keys().chain(project.roles.keys()) {
        let [ours, theirs] =
            [user, project].map(|file| file.roles.get(name).cloned().unwrap_or_default());
        let role = roles.entry(name.clone()).or_default();
        for (list, ours, theirs) in [
            (&mut role.models, ours.models, theirs.models),
            (&mut role.efforts, ours.efforts, theirs.efforts),
        ] {
            // A role needs a model and an effort, so the user's stand when the two share none.
            let shared = narrowed(ours.clone(), theirs)
                .filter(|shared| !shared.is_empty() || ours.is_none());
            *list = shared.or(ours).unwrap_or(list.clone());
        }
        role.may_spawn =
            narrowed(ours.may_spawn, theirs.may_spawn).unwrap_or(role.may_spawn.clone());
    }
    for file in [user, project] {
        for (name, entry) in &file.roles {
            let is_plain =
                |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
            if name.is_empty() || !name.chars().all(is_plain) {
                return Err(file.invalid(
                    format!("{name:?} cannot name a role"),
                    "Use a-z, 0-9, `-` and `_`.",
                ));
            }
            if roles
                .get(name)
                .is_some_and(|role| role.models.is_empty() || role.efforts.is_empty())
            {
                let others = roles
                    .keys()
                    .map(String::as_str)
                    .filter(|other| other != name);
                let hint = text::suggest(name, others)
                    .unwrap_or_else(|| "List at least one of each.".into());
                return Err(file.invalid(format!("roles.{name} needs models and efforts"), hint));
            }
            if let Some(unknown) = entry
                .may_spawn
                .iter()
                .flatten()
                .find(|other| !roles.contains_key(*other))
            {
                let hint = format!("Use one of: {}.", text::join(roles.keys()));
                return Err(file.invalid(
                    format!("roles.{name}.may_spawn names no role {unknown:?}"),
                    hint,
                ));
            }
        }
    }
    Ok(roles)
}

fn narrowed(user: Option<Vec<String>>, project: Option<Vec<String>>) -> Option<Vec<String>> {
    match (user, project) {
        (Some(user), Some(project)) => Some(
            project
                .into_iter()
                .filter(|item| user.contains(item))
                .collect(),
        ),
        (user, project) => user.or(project),
    }
}
