//! The search paths that make a program in a private copy run the copy's code.

use std::env;
use std::path::{Path, PathBuf};

use crate::domain::around_copy;

/// For each variable, what goes ahead of its value. Empty unless `root` is a copy.
pub fn of_copy(root: &Path) -> Vec<(&'static str, String)> {
    let Some(main) = around_copy(root) else {
        return vec![];
    };
    // A virtual environment that the person has activated is the original's.
    let path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&path)
        .filter_map(|folder| Some(root.join(folder.strip_prefix(main).ok()?)))
        .collect();
    // So is an editable install in an environment outside the project, and this comes first.
    let is_python = ["pyproject.toml", "setup.py"]
        .iter()
        .any(|file| root.join(file).exists());
    let source = root.join("src");
    let is_on_top = !source.is_dir() || source.join("__init__.py").exists();
    let modules = Vec::from_iter(is_python.then(|| if is_on_top { root.into() } else { source }));
    let lists: [(_, Vec<PathBuf>); 2] = [("PATH", programs), ("PYTHONPATH", modules)];
    lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .filter_map(|(name, list)| Some((name, env::join_paths(list).ok()?.into_string().ok()?)))
        .collect()
}

/// The same, each followed by its `value` so far.
pub fn with_values(
    root: &Path,
    value: impl Fn(&str) -> Option<String>,
) -> Vec<(&'static str, String)> {
    of_copy(root)
        .into_iter()
        .map(|(name, first)| {
            (
                name,
                value(name).map_or(first.clone(), |rest| format!("{first}:{rest}")),
            )
        })
        .collect()
}
