//! What the store keeps of one snapshot: how it differs from the one before.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::manifest::Manifest;
use super::names;
use crate::domain::{Digest, Edit, Interval, ProjectPath, Span, Timestamp};
use crate::os::files::Stamp;

/// Only `interval` ever leaves this machine.
#[derive(Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub interval: Interval,
    /// The edits of the ignored files that are kept for undo.
    #[serde(default)]
    pub ignored: Vec<Edit>,
    /// When each edit was made, as nearly as the disk tells.
    #[serde(default)]
    pub times: BTreeMap<ProjectPath, Span>,
    /// Present if hcx itself made the edits.
    pub author: Option<Author>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// A revert in the mission with this key.
    Mission(Digest),
    /// It took out these files' edits, by the number of the snapshot that found them.
    Undo(BTreeMap<u32, Vec<ProjectPath>>),
    /// It put back what the undo with this number did to these files.
    Redo {
        of: u32,
        paths: Vec<ProjectPath>,
        is_forced: bool,
    },
}

impl Record {
    /// A file that has just come into view has an edit of each kind, and only the ignored one knows what it held.
    pub fn all_edits(&self) -> impl Iterator<Item = &Edit> {
        let edits = self.interval.edits.iter().chain(&self.ignored);
        edits
            .map(|edit| (&edit.path, edit))
            .collect::<BTreeMap<_, _>>()
            .into_values()
    }
}

/// A file that was deleted, or moved along with its folder, has no time of its own for that. It happened after the last
/// snapshot, and no later than the last change to a folder around it.
pub fn time_of(git: &Git, edit: &Edit, last: &Manifest, next: &Manifest, now: Timestamp) -> Span {
    const SECOND: i64 = 1_000_000_000;
    let name = edit.path.to_bytes();
    let is_recent = |time: &i64| !last.is_after(*time);
    let changed = |name: &[u8]| Some(next.entries.get(name)?.stamp.changed).filter(is_recent);
    let span = |from: i64, to: i64| {
        // Some disks keep only every other second.
        let grain = if to % SECOND == 0 { 2 * SECOND } else { 0 };
        Span {
            from: Timestamp(from / 1_000_000),
            to: Timestamp(to.saturating_add(grain) / 1_000_000),
        }
    };
    if let Some(time) = changed(&name) {
        return span(time, time);
    }
    let of_root = || {
        Stamp::at(&git.root)
            .map(|stamp| stamp.changed)
            .filter(is_recent)
    };
    let latest = names::folders_above(&name)
        .find_map(changed)
        .or_else(of_root);
    let latest = latest.unwrap_or(now.0.saturating_mul(1_000_000));
    span(last.taken_at.min(latest), latest)
}
