//! What Codex's config files say of a project, read directly because a hook has no time to ask Codex.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{permissions, program};
use crate::config::Project;
use crate::os::files::read_if_present;

fn read(file: PathBuf) -> Value {
    let text = read_if_present(&file).ok().flatten().unwrap_or_default();
    toml_edit::de::from_str(&text).unwrap_or_default()
}

fn users() -> Value {
    let mut config = read("/etc/codex/config.toml".into());
    if let Ok(home) = program::home() {
        permissions::overlay(&mut config, &read(home.join("config.toml")));
    }
    config
}

/// The nearest folder that has an entry decides.
pub fn trusts(project: &Project) -> bool {
    let config = users();
    let entries = Vec::from_iter(config["projects"].as_object().into_iter().flatten());
    let level = |folder: &Path| {
        let is_it = |name: &str| {
            Path::new(name) == folder || Path::new(name).canonicalize().is_ok_and(|it| it == folder)
        };
        entries
            .iter()
            .filter(|(name, _)| is_it(name))
            .find_map(|(_, entry)| entry["trust_level"].as_str())
    };
    [&project.cwd, &project.root, project.main_root()]
        .into_iter()
        .find_map(level)
        == Some("trusted")
}

/// The paths that the default permission profile denies, in the form of a profile's `filesystem` table. A project's own file
/// can add to them, and cannot lift any.
pub fn denials(root: &Path) -> Value {
    let mut config = users();
    let own = permissions::denials(&config);
    permissions::overlay(&mut config, &read(root.join(".codex/config.toml")));
    let mut all = json!({});
    [permissions::denials(&config), own]
        .iter()
        .for_each(|denials| permissions::overlay(&mut all, denials));
    all
}

/// The same for the paths inside the project, as the lines of a `.gitignore` file.
pub fn denied_paths(root: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, access) in denials(root).as_object().into_iter().flatten() {
        let place = match (place.strip_prefix("~/"), std::env::home_dir()) {
            _ if place == permissions::WORKSPACE => root.into(),
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(place),
        };
        let paths = access.as_object().map_or(vec![place.clone()], |inner| {
            inner.keys().map(|path| place.join(path)).collect()
        });
        lines.extend(paths.iter().filter_map(|path| within(root, path)));
    }
    lines
}

fn within(root: &Path, pattern: &Path) -> Option<String> {
    // The root has its links resolved, so the pattern must too.
    let resolved = pattern.ancestors().skip(1).find_map(|folder| {
        Some(
            folder
                .canonicalize()
                .ok()?
                .join(pattern.strip_prefix(folder).ok()?),
        )
    })?;
    if let Ok(inside) = resolved.strip_prefix(root) {
        return Some(format!("/{}", inside.to_str().filter(|it| !it.is_empty())?));
    }
    let (above, rest) = resolved.to_str()?.split_once("**/")?;
    root.starts_with(above).then(|| format!("**/{rest}"))
}
