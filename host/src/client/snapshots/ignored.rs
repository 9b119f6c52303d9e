//! What git ignored when a series began.
//!
//! An edit of `.gitignore` can bring such a file into view, where it looks as if it had just been added. It may be the
//! person's secret, so it must not be copied into a diff, or deleted by a revert.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use crate::domain::{Edit, Error, Result, Suspect, Timestamp};
use crate::os::files;

pub struct IgnoredAtFirst {
    /// Files, and folders that were ignored as a whole.
    paths: HashSet<PathBuf>,
    listed_at: Timestamp,
}

fn list_file(git: &Git) -> PathBuf {
    git.dir.join("ignored")
}

impl IgnoredAtFirst {
    pub fn record(git: &Git) -> Result<()> {
        let listed = git.own(
            &[
                "ls-files",
                "-z",
                "--others",
                "--ignored",
                "--exclude-standard",
                "--directory",
            ],
            b"",
        )?;
        files::store(&list_file(git), listed)
    }

    pub fn read(git: &Git) -> Result<Self> {
        let file = list_file(git);
        let failed = |cause| Error::storage(&file, cause);
        let listed = std::fs::read(&file).map_err(failed)?;
        Ok(Self {
            paths: git::fields(&listed)
                .map(|name| files::path_of_bytes(name).into())
                .collect(),
            listed_at: files::changed_at(&file.metadata().map_err(failed)?),
        })
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.paths.contains(path))
    }

    /// Whether the file was ignored at first, and has not been touched since.
    pub fn is_untouched(&self, git: &Git, name: &[u8]) -> bool {
        let path = files::path_of_bytes(name);
        self.covers(path)
            && git
                .root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|file| files::changed_at(&file) <= self.listed_at)
    }

    /// Marks the new files that may only have come into view, and so are not surely a task's own.
    pub fn suspect(&self, edits: &mut [Edit]) {
        for edit in edits.iter_mut().filter(|edit| edit.before.is_none()) {
            if self.covers(files::path_of_bytes(&edit.path.to_bytes())) {
                edit.suspect = Some(Suspect::Git);
            }
        }
    }
}
