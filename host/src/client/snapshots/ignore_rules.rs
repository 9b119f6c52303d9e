//! Which files git would ignore.

use std::collections::BTreeMap;
use std::sync::Arc;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use serde::{Deserialize, Serialize};

use super::names::{self, Name};

/// What common tools leave behind. These are left out even where a project's `.gitignore` forgets them, unless git
/// tracks them.
pub const CACHES: [&str; 16] = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
    ".venv/",
    "*.egg-info/",
    ".coverage",
    "node_modules/",
    ".nyc_output/",
    ".eslintcache",
    "*.tsbuildinfo",
    ".gradle/",
    ".DS_Store",
];

/// The ignore files that speak for one folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IgnoreFiles {
    /// Present at the top of a repository: its rules that are not in the worktree. Those of the folders above do not
    /// reach into it.
    pub excludes: Option<Vec<Vec<u8>>>,
    pub gitignore: Option<Vec<u8>>,
}

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub struct Rules {
    /// The strongest come last. Each list has the length of its folder's name, with the slash.
    lists: Vec<Arc<(usize, Vec<Pattern>)>>,
    ignores_case: bool,
}

impl Rules {
    pub fn new(ignores_case: bool) -> Self {
        Self {
            lists: vec![],
            ignores_case,
        }
    }

    /// The rules inside `folder`, given that these are the ones around it.
    pub fn inside(&self, folder: &[u8], files: &IgnoreFiles) -> Self {
        let caches = files
            .excludes
            .is_some()
            .then(|| CACHES.join("\n").into_bytes());
        let texts = caches
            .iter()
            .chain(files.excludes.iter().flatten())
            .chain(&files.gitignore);
        let patterns = texts
            .flat_map(|text| gix_ignore::parse(text, false))
            .map(|(pattern, ..)| pattern);
        let mut lists = if files.excludes.is_some() {
            vec![]
        } else {
            self.lists.clone()
        };
        lists.push(Arc::new((
            names::join(folder, b"").len(),
            patterns.collect(),
        )));
        Self { lists, ..*self }
    }

    /// `name` is that of an entry of this folder, from the top of the worktree.
    pub fn ignore(&self, name: &[u8], is_folder: bool) -> bool {
        let case = if self.ignores_case {
            Case::Fold
        } else {
            Case::Sensitive
        };
        let deciding = self.lists.iter().rev().find_map(|list| {
            let (start, patterns) = &**list;
            let name = &name[*start..];
            let last_part = memchr::memrchr(b'/', name).map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            patterns.iter().rev().find(|it| {
                it.matches_repo_relative_path(name.into(), last_part, Some(is_folder), case, mode)
            })
        });
        deciding.is_some_and(|pattern| !pattern.is_negative())
    }
}

/// Answers for a worktree as it once was, from the ignore files that it had then.
pub struct PastRules(BTreeMap<Name, Rules>);

impl PastRules {
    pub fn new(files: &BTreeMap<Name, IgnoreFiles>, ignores_case: bool) -> Self {
        let mut past = Self(BTreeMap::from([(vec![], Rules::new(ignores_case))]));
        // A folder sorts before those inside it, so its rules are ready when they are needed.
        for (folder, files) in files {
            let rules = past.around(folder).inside(folder, files);
            past.0.insert(folder.clone(), rules);
        }
        past
    }

    fn around(&self, name: &[u8]) -> &Rules {
        names::folders_above(name)
            .find_map(|folder| self.0.get(folder))
            .unwrap_or(&self.0[&vec![]])
    }

    pub fn ignore_file(&self, name: &[u8]) -> bool {
        self.around(name).ignore(name, false)
            || names::folders_above(name).any(|folder| self.around(folder).ignore(folder, true))
    }
}
