//! What a private copy of the worktree needs, besides the files that snapshots hold.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::ProjectPath;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Isolation {
    /// Ignored files to copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copy: Vec<ProjectPath>,
    /// Ignored folders whose contents the copy links to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub share: Vec<ProjectPath>,
    /// A program and its arguments, which runs in each new copy as a check does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
}

impl Isolation {
    /// For the usual kinds of project, also one folder down, or two as in `packages/web`.
    pub fn usual(root: &Path) -> Self {
        let inside = |folder: &Path| {
            crate::os::files::entries(folder)
                .filter(|it| it.is_dir())
                .collect::<Vec<_>>()
        };
        let mut folders = [
            inside(root),
            inside(&root.join("packages")),
            inside(&root.join("apps")),
        ]
        .concat();
        folders.retain(|folder| {
            ["package.json", "pyproject.toml"]
                .iter()
                .any(|file| folder.join(file).exists())
        });
        folders.sort();
        let found = |names: &[&str], is_it: fn(&Path) -> bool| {
            let paths = [root]
                .into_iter()
                .chain(folders.iter().map(AsRef::as_ref))
                .flat_map(|folder| names.iter().map(|name| folder.join(name)));
            paths
                .filter(|path| is_it(path))
                .filter_map(|path| ProjectPath::within(root, &path))
                .collect()
        };
        Self {
            copy: found(&[".env", ".env.local", ".env.test"], Path::is_file),
            share: found(&["node_modules", ".venv", "venv"], Path::is_dir),
            setup: vec![],
        }
    }
}
