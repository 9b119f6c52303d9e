//! The worktree as the latest snapshot found it. Writing this file is what makes a snapshot, or a revert, count.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::entries::{Entries, Entry, Kind};
use super::ignore_rules::IgnoreFiles;
use super::names::{Name, folders_above};
use crate::domain::{Digest, Edit, Error, FileVersion, Result};
use crate::os::files;

/// Changing this struct changes the file's format, which then needs another name and a migration.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The number of the latest snapshot that differed from the one before.
    pub latest: u32,
    /// When the walk began, in nanoseconds since the Unix epoch.
    pub taken_at: i64,
    pub head: Head,
    /// A sum over all edits so far, in which an edit and its reverse cancel out.
    pub tree: Digest,
    /// When the user's folder of packs last changed. Their `git gc` may then have removed objects that are borrowed.
    pub packs_changed: i64,
    /// Changes when a sparse checkout takes in or leaves out other files.
    pub sparseness: Digest,
    pub ignore_files: BTreeMap<Name, IgnoreFiles>,
    pub entries: Entries,
    /// Those left-out files that are kept for undo.
    pub ignored: BTreeMap<Name, Entry>,
    /// The permissions of deleted folders that were closed to others, for a revert that makes one again.
    pub closed_folders: BTreeMap<Name, u32>,
    /// The numbers of the snapshots that reverts made.
    pub reverts: Vec<u32>,
}

/// What the user had checked out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// None before the first commit.
    pub commit: Option<String>,
    /// Such as `refs/heads/main`. None if HEAD is detached.
    pub branch: Option<String>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(path).map_err(|cause| Error::storage(path, cause))?;
        postcard::from_bytes(&bytes)
            .map(Some)
            .map_err(|cause| Error::storage(path, cause))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::store(
            path,
            postcard::to_stdvec(self).map_err(|cause| Error::storage(path, cause))?,
        )
    }

    /// Whether this is worth writing over `last`. It is also when `last` was too close to an edit to be relied on.
    pub fn differs_from(&self, last: &Self) -> bool {
        let has_recent_edit = || {
            last.entries
                .values()
                .chain(last.ignored.values())
                .any(|entry| entry.is_file() && !last.is_after(entry.stamp.changed))
        };
        (&self.head, self.sparseness, self.packs_changed)
            != (&last.head, last.sparseness, last.packs_changed)
            || self.ignored != last.ignored
            || self.ignore_files != last.ignore_files
            || self.entries != last.entries
            || has_recent_edit()
    }

    pub fn version_of(&self, name: &[u8]) -> Option<FileVersion> {
        self.ignored.get(name).or(self.entries.get(name))?.version()
    }

    /// Whether it, or a folder around it, was there and was not looked into.
    pub fn leaves_out(&self, name: &[u8]) -> bool {
        let left_out = |name| {
            self.entries
                .get(name)
                .filter(|entry| entry.kind == Kind::LeftOut)
        };
        left_out(name).is_some()
            || folders_above(name)
                .filter_map(left_out)
                .any(|entry| entry.stamp.is_folder())
    }

    pub fn add_to_tree(&mut self, edit: &Edit) {
        for version in edit.before.iter().chain(&edit.after) {
            let Digest(bytes) = Digest::of(format!("{version} {}", edit.path));
            self.tree
                .0
                .iter_mut()
                .zip(bytes)
                .for_each(|(sum, byte)| *sum ^= byte);
        }
    }

    /// Whether one of a file's times is surely from before this snapshot.
    pub fn is_after(&self, file_time: i64) -> bool {
        is_before(file_time, self.taken_at)
    }
}

/// A file's times come from a clock that lags by some milliseconds, and some disks keep only every other second.
pub fn is_before(file_time: i64, moment: i64) -> bool {
    const SECOND: i64 = 1_000_000_000;
    let grain = if file_time % SECOND == 0 {
        2 * SECOND
    } else {
        SECOND / 50
    };
    file_time.saturating_add(grain) < moment
}
