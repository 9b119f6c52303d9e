//! Merges the `[roles]` tables. A file can narrow a list that a more trusted one has set, and cannot add to it.

use std::collections::BTreeMap;

use crate::config::file::File;
use crate::config::settings::Role;
use crate::conventions::DEFAULT_ROLES;
use crate::domain::{Result, text};

fn default_roles() -> BTreeMap<String, Role> {
    let words = |list: &str| list.split_whitespace().map(String::from).collect();
    let role = |(name, model, efforts, may_spawn): (&str, _, _, _)| {
        (
            name.into(),
            Role {
                models: words(model),
                efforts: words(efforts),
                may_spawn: words(may_spawn),
            },
        )
    };
    BTreeMap::from(DEFAULT_ROLES.map(role))
}

pub fn roles(files: &[File]) -> Result<BTreeMap<String, Role>> {
    let mut roles = default_roles();
    for name in files.iter().flat_map(|file| file.roles.keys()) {
        let entries = || {
            files
                .iter()
                .filter_map(|file| file.roles.get(name).cloned())
        };
        let role = roles.entry(name.clone()).or_default();
        role.models = entries()
            .map(|it| it.models)
            .fold(None, narrowed_to_some)
            .unwrap_or(role.models.clone());
        role.efforts = entries()
            .map(|it| it.efforts)
            .fold(None, narrowed_to_some)
            .unwrap_or(role.efforts.clone());
        role.may_spawn = entries()
            .map(|it| it.may_spawn)
            .fold(None, narrowed)
            .unwrap_or(role.may_spawn.clone());
    }
    for file in files {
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

/// What both lists allow, in the order of the later one.
pub fn narrowed<T: PartialEq>(earlier: Option<Vec<T>>, later: Option<Vec<T>>) -> Option<Vec<T>> {
    match (earlier, later) {
        (Some(earlier), Some(later)) => Some(
            later
                .into_iter()
                .filter(|item| earlier.contains(item))
                .collect(),
        ),
        (earlier, later) => earlier.or(later),
    }
}

/// A role needs a model and an effort, so the earlier list stands when the two share none.
fn narrowed_to_some(
    earlier: Option<Vec<String>>,
    later: Option<Vec<String>>,
) -> Option<Vec<String>> {
    narrowed(earlier.clone(), later)
        .filter(|shared| !shared.is_empty() || earlier.is_none())
        .or(earlier)
}
