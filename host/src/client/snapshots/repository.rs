//! What a snapshot needs to know of one of the user's repositories: the project's own, or one that is nested in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::manifest::Head;
use super::names::{self, Name};
use crate::domain::{FileVersion, Result};
use crate::os::files::Stamp;

#[derive(Default)]
pub struct Repository {
    /// Its folder, from the top of the worktree. It is empty for the project's own.
    pub folder: Name,
    pub head: Head,
    pub object_format: String,
    pub objects: PathBuf,
    pub index: PathBuf,
    /// The ignore rules that are not in the worktree: the user's global ones, then the repository's.
    pub excludes: Vec<Vec<u8>>,
    /// The files that it tracks, sorted, from the top of the worktree.
    tracked: Vec<Name>,
    /// Those of them that a sparse checkout leaves off the disk.
    pub skipped: Vec<Name>,
}

impl Repository {
    /// None if `folder` is not the top of a repository.
    pub fn read(git: &Git, folder: &[u8]) -> Result<Option<Self>> {
        let path = git.locate(folder);
        if gix_discover::is_git(&path.join(".git")).is_err() {
            return Ok(None);
        }
        let (listed, about) = git::side_by_side(
            || git.users(&path, &["ls-files", "-z", "-t"]),
            || Self::locate_parts(git, &path),
        );
        let mut repository = Self {
            folder: folder.into(),
            ..about?
        };
        for entry in git::fields(&listed?) {
            let name = names::join(folder, entry.get(2..).unwrap_or_default());
            if entry.starts_with(b"S") {
                repository.skipped.push(name.clone());
            }
            repository.tracked.push(name);
        }
        Ok(Some(repository))
    }

    fn locate_parts(git: &Git, path: &Path) -> Result<Self> {
        let parts = ["index", "objects", "info/exclude", "HEAD"].map(|name| ["--git-path", name]);
        // With `--revs-only`, a HEAD that names no commit yet is left out, and is no error.
        let asked = [
            &["rev-parse", "--show-object-format"],
            parts.as_flattened(),
            &["--revs-only", "HEAD"],
        ]
        .concat();
        let printed = git::line(&git.users(path, &asked)?);
        let mut lines = printed.lines();
        let [object_format, index, objects, exclude, head] =
            std::array::from_fn(|_| lines.next().unwrap_or_default());
        let configured = git
            .users(path, &["config", "--path", "core.excludesFile"])
            .ok();
        let global = configured
            .map(|file| path.join(git::line(&file)))
            .or_else(default_excludes_file);
        Ok(Self {
            head: Head {
                commit: lines.next().map(String::from),
                branch: std::fs::read_to_string(path.join(head))
                    .ok()
                    .and_then(|text| Some(text.strip_prefix("ref: ")?.trim().into())),
            },
            object_format: object_format.into(),
            objects: path.join(objects),
            index: path.join(index),
            excludes: global
                .into_iter()
                .chain([path.join(exclude)])
                .flat_map(std::fs::read)
                .collect(),
            ..Self::default()
        })
    }

    /// Stands in for the repository of a project that has none.
    pub fn none() -> Self {
        Self {
            excludes: default_excludes_file()
                .into_iter()
                .flat_map(std::fs::read)
                .collect(),
            ..Self::default()
        }
    }

    pub fn exists(&self) -> bool {
        !self.object_format.is_empty()
    }

    pub fn packs_changed(&self) -> i64 {
        Stamp::at(&self.objects.join("pack"))
            .filter(|_| self.exists())
            .unwrap_or_default()
            .changed
    }

    pub fn tracked(&self) -> &[Name] {
        &self.tracked
    }

    pub fn tracks(&self, name: &[u8]) -> bool {
        self.tracked.binary_search_by(|it| it[..].cmp(name)).is_ok()
    }

    pub fn tracks_inside(&self, folder: &[u8]) -> bool {
        let prefix = [folder, b"/"].concat();
        self.tracked
            .get(self.tracked.partition_point(|it| *it < prefix))
            .is_some_and(|it| it.starts_with(&prefix))
    }

    /// The files of a commit, by their names from the top of the worktree. It is empty if the commit cannot be read.
    pub fn files_of(&self, git: &Git, commit: &str) -> HashMap<Name, FileVersion> {
        let listed = git
            .users(&git.locate(&self.folder), &["ls-tree", "-r", "-z", commit])
            .unwrap_or_default();
        files_in_tree(&listed)
            .map(|(name, version)| (names::join(&self.folder, name), version))
            .collect()
    }
}

/// Reads what `ls-tree -r -z` has printed.
pub fn files_in_tree(listed: &[u8]) -> impl Iterator<Item = (&[u8], FileVersion)> {
    let entries = git::fields(listed).filter_map(git::split_name);
    entries.filter_map(|(about, name)| Some((name, about.replace(" blob", "").parse().ok()?)))
}

fn default_excludes_file() -> Option<PathBuf> {
    let folder = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    folder.map(|folder| folder.join("git/ignore"))
}
