//! Keeps small ignored files, such as `.env`, so that an undo can bring them back. Missions never hear of them, and no diff shows
//! their contents.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use super::entries::{Entry, Kind};
use super::git::Git;
use super::ignore_rules::{IgnoreFiles, Rules};
use super::manifest::Manifest;
use super::walk::Listing;
use super::{names, objects};
use crate::domain::{Edit, FileMode, ProjectPath, Result};

pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 1_000;
const MAX_TOTAL_BYTES: u64 = 32 << 20;

/// What builds, editors and running programs write, besides the usual caches.
const GENERATED: &str =
    "*.log\n*.o\n*.a\n*.so\n*.d\n*.class\n*.map\n*.pid\n*.tmp\n*.sw?\n*~\n.hcx-*";

/// Fills in `next.ignored`, and returns how it differs from the last. An edit is listed only if both of its sides are known.
pub fn compare(
    git: &Git,
    last: &Manifest,
    next: &mut Manifest,
    listing: &Listing,
) -> Result<Vec<Edit>> {
    let generated = IgnoreFiles {
        excludes: Some(vec![GENERATED.into()]),
        gitignore: None,
    };
    let generated = Rules::new(false).inside(b"", &generated);
    let mut wanted: Vec<_> = next
        .entries
        .iter()
        .filter(|(name, entry)| {
            entry.kind == Kind::LeftOut
                && FileMode::of(entry.stamp.mode).is_some()
                && entry.stamp.size <= MAX_FILE_BYTES
                && !generated.ignore(name, false)
                && !listing.denied.ignore(name, false)
        })
        .collect();
    // Where there are too many, those near the top are the likeliest to be written by hand.
    wanted.sort_by_key(|(name, entry)| (names::folders_above(name).count(), entry.stamp.size));
    let mut bytes = 0;
    let wanted = wanted.into_iter().take(MAX_FILES).take_while(|(_, entry)| {
        bytes += entry.stamp.size;
        bytes <= MAX_TOTAL_BYTES
    });
    let (known, unread): (Vec<_>, Vec<_>) = wanted.partition(|(name, entry)| {
        last.ignored
            .get(*name)
            .is_some_and(|it| it.stamp == entry.stamp && last.is_after(it.stamp.changed))
    });
    let mut digests = objects::hash(
        git,
        &Vec::from_iter(unread.iter().map(|(name, _)| &name[..])),
        &[],
    )?;
    let read = unread.into_iter().filter_map(|(name, entry)| {
        let kind = Kind::File {
            object: digests.remove(name)?,
            is_private: true,
        };
        Some((
            name.clone(),
            Entry {
                stamp: entry.stamp,
                kind,
            },
        ))
    });
    let known = known
        .into_iter()
        .map(|(name, _)| (name.clone(), last.ignored[name].clone()));
    next.ignored = known.chain(read).collect();
    Ok(differences(last, next))
}

fn differences(last: &Manifest, next: &Manifest) -> Vec<Edit> {
    let held = LazyCell::new(|| {
        let files = last
            .entries
            .values()
            .chain(last.ignored.values())
            .filter(|entry| entry.is_file());
        files
            .map(|entry| entry.stamp.identity())
            .collect::<HashSet<_>>()
    });
    // One that was moved in from an ignored folder is not new, and an undo must not delete its only copy.
    let is_new = |entry: &Entry| {
        let born = if entry.stamp.born == 0 {
            entry.stamp.modified
        } else {
            entry.stamp.born
        };
        !last.is_after(born) || held.contains(&entry.stamp.identity())
    };
    let names: BTreeSet<_> = last.ignored.keys().chain(next.ignored.keys()).collect();
    let edits = names.into_iter().filter_map(|name| {
        let (before, after) = (
            last.ignored.get(name).and_then(Entry::version),
            next.version_of(name),
        );
        let is_edit = match (&before, &after) {
            (Some(_), Some(_)) => before != after || !next.ignored.contains_key(name),
            (Some(_), None) => !next.leaves_out(name),
            (None, _) => {
                last.entries.get(name).is_none()
                    && !last.leaves_out(name)
                    && next.ignored.get(name).is_some_and(is_new)
            }
        };
        is_edit.then(|| Edit {
            path: ProjectPath::from_bytes(name),
            before,
            after,
            suspect: None,
            is_private: true,
        })
    });
    edits.collect()
}
