//! Compares a listing of the worktree with the last snapshot, and reads the files that may differ.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use super::entries::{Entry, Kind};
use super::git::Git;
use super::ignore_rules::PastRules;
use super::manifest::{self, Manifest};
use super::names::{self, Name};
use super::objects::{self, MAX_KEPT_BYTES};
use super::walk::{Found, Listing, TOO_LARGE_HINT};
use crate::domain::{Code, Digest, Edit, FileMode, FileVersion, ProjectPath, Result, Suspect};
use crate::os::files::Stamp;

/// How much one snapshot may have to read.
const MAX_READ_BYTES: u64 = 1 << 30;
/// A larger file is known by its size and its time, and is never read.
const MAX_HASHED_BYTES: u64 = 256 << 20;

/// Where a file that the last snapshot lacks has come from.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    /// It was made since, or moved from another place in the snapshot.
    New { is_private: bool },
    /// It was there, out of hcx's sight, and has been edited, moved or added to git since. No revert may delete it.
    Old { is_private: bool },
    /// It was made since, where git ignored it, and only a change of the rules shows it. It may be the person's.
    Unignored,
    /// It was there and ignored, and nobody has touched it.
    Untouched,
}

/// The worktree's next manifest, and how it differs from the last.
pub fn compare(
    git: &Git,
    last: &Manifest,
    listing: &Listing,
    max_new_files: usize,
) -> Result<(Manifest, Vec<Edit>)> {
    let past = LazyCell::new(|| Past::of(last, listing));
    let mut arrivals = HashMap::new();
    // Both are sorted by name, so one pass finds each file's last entry.
    let mut entries = last.entries.iter().peekable();
    let mut last_entry = |name: &Name| {
        while entries.next_if(|(it, _)| *it < name).is_some() {}
        entries
            .next_if(|(it, _)| *it == name)
            .map(|(_, entry)| entry)
    };
    let mut next = describe(git, listing, |found| match last_entry(&found.name) {
        Some(known) if known.is_file() => {
            // An edit just after the last snapshot may have left the file's times as they were.
            let is_same = known.stamp == found.stamp && last.is_after(known.stamp.changed);
            Ok(if is_same {
                Step::Is(known.kind.clone())
            } else {
                Step::Read {
                    is_private: known.is_private() && !listing.is_tracked(&found.name),
                }
            })
        }
        _ => {
            let arrival = past.arrival(found, listing.is_tracked(&found.name));
            let is_private = match arrival {
                Arrival::Untouched => return Ok(Step::Is(Kind::LeftOut)),
                Arrival::Unignored => true,
                Arrival::New { is_private } | Arrival::Old { is_private } => is_private,
            };
            arrivals.insert(found.name.clone(), arrival);
            if arrivals.len() > max_new_files {
                return Code::TooLarge.refuse(
                    format!("It has over {max_new_files} new files."),
                    TOO_LARGE_HINT,
                );
            }
            Ok(Step::Read { is_private })
        }
    })?;
    (next.latest, next.tree) = (last.latest, last.tree);
    next.reverts.clone_from(&last.reverts);
    next.closed_folders = closed_folders(last, &next);
    let mut edits = differences(last, &next);
    // A file that has only gone out of view has not been deleted.
    edits.retain(|edit| {
        let name = edit.path.to_bytes();
        edit.after.is_some()
            || !next.leaves_out(&name)
            || Stamp::at(&git.locate(&name)).is_none_or(|it| it.is_folder())
    });
    for edit in &mut edits {
        let arrival = arrivals.get(&edit.path.to_bytes());
        if let Some(Arrival::Old { .. }) = arrival {
            edit.before = edit
                .after
                .as_ref()
                .map(|after| FileVersion::unread(after.mode));
        }
        if let Some(Arrival::Old { .. } | Arrival::Unignored) = arrival {
            edit.suspect = Some(Suspect::Git);
        }
    }
    Ok((next, edits))
}

/// What becomes of a file that the walk has not left out.
pub enum Step {
    Is(Kind),
    Read { is_private: bool },
}

impl Step {
    pub fn unread() -> Self {
        Self::Is(Kind::File {
            object: FileVersion::UNREAD.into(),
            is_private: false,
        })
    }
}

/// Makes a manifest of the listing, reading the files for which `decide` says so.
pub fn describe(
    git: &Git,
    listing: &Listing,
    mut decide: impl FnMut(&Found) -> Result<Step>,
) -> Result<Manifest> {
    let mut entries = Vec::with_capacity(listing.found.len());
    let mut unread = Vec::new();
    for found in &listing.found {
        let step = match (found.is_left_out, found.stamp.is_folder()) {
            (true, _) => Step::Is(Kind::LeftOut),
            (false, true) => Step::Is(Kind::Folder),
            (false, false) => decide(found)?,
        };
        match step {
            Step::Is(kind) => entries.push((
                found.name.clone(),
                Entry {
                    stamp: found.stamp,
                    kind,
                },
            )),
            Step::Read { is_private } if found.stamp.size > MAX_HASHED_BYTES => {
                let mut object =
                    Digest::of(format!("{} {}", found.stamp.size, found.stamp.modified))
                        .to_string();
                object.truncate(FileVersion::UNREAD.len());
                entries.push((
                    found.name.clone(),
                    Entry {
                        stamp: found.stamp,
                        kind: Kind::File { object, is_private },
                    },
                ));
            }
            Step::Read { is_private } => unread.push((found, is_private)),
        }
    }
    if unread
        .iter()
        .map(|(found, _)| found.stamp.size)
        .sum::<u64>()
        > MAX_READ_BYTES
    {
        return Code::TooLarge.refuse(
            format!(
                "It has over {} GiB of new or changed files.",
                MAX_READ_BYTES >> 30
            ),
            TOO_LARGE_HINT,
        );
    }
    let names = |is_small| -> Vec<&[u8]> {
        let chosen = unread
            .iter()
            .filter(|(found, _)| (found.stamp.size <= MAX_KEPT_BYTES) == is_small);
        chosen.map(|(found, _)| &found.name[..]).collect()
    };
    let mut digests = objects::hash(git, &names(true), &names(false))?;
    for (found, is_private) in unread {
        // A file may be closed to hcx, or have been deleted since the walk.
        let object = digests.remove(&found.name).or_else(|| {
            git.locate(&found.name)
                .exists()
                .then(|| FileVersion::UNREAD.into())
        });
        entries.extend(object.map(|object| {
            (
                found.name.clone(),
                Entry {
                    stamp: found.stamp,
                    kind: Kind::File { object, is_private },
                },
            )
        }));
    }
    let own = listing.own_repository();
    Ok(Manifest {
        taken_at: listing.taken_at,
        head: own.head.clone(),
        packs_changed: own.packs_changed(),
        sparseness: Digest::of(own.skipped.join(&0)),
        ignore_files: listing.ignore_files.clone(),
        entries: entries.into(),
        ..Manifest::default()
    })
}

/// The files that differ between two manifests.
pub fn differences(last: &Manifest, next: &Manifest) -> Vec<Edit> {
    let mut edits = Vec::new();
    let (mut old, mut new) = (
        last.entries.iter().peekable(),
        next.entries.iter().peekable(),
    );
    loop {
        let (name, before, after) = match (old.peek().copied(), new.peek().copied()) {
            (None, None) => return edits,
            (Some(a), Some(b)) if a.0 == b.0 => (a.0, old.next(), new.next()),
            (Some(a), Some(b)) if a.0 > b.0 => (b.0, None, new.next()),
            (Some(a), _) => (a.0, old.next(), None),
            (None, Some(b)) => (b.0, None, new.next()),
        };
        let [before, after] = [before, after].map(|side| side.map(|(_, entry)| entry));
        if before != after && before.and_then(Entry::version) != after.and_then(Entry::version) {
            edits.push(Edit {
                path: ProjectPath::from_bytes(name),
                before: before.and_then(Entry::version),
                after: after.and_then(Entry::version),
                suspect: None,
                is_private: before.into_iter().chain(after).any(Entry::is_private),
            });
        }
    }
}

fn closed_folders(last: &Manifest, next: &Manifest) -> BTreeMap<Name, u32> {
    let closed = last
        .entries
        .iter()
        .filter(|(_, entry)| entry.kind == Kind::Folder && entry.stamp.mode & 0o005 == 0);
    let mut all = last.closed_folders.clone();
    all.extend(closed.map(|(name, entry)| (name.clone(), entry.stamp.mode & 0o777)));
    all.retain(|name, _| {
        next.entries
            .get(name)
            .is_none_or(|entry| entry.kind != Kind::Folder)
    });
    all
}

/// The last snapshot, indexed to tell where a file has come from.
struct Past<'a> {
    last: &'a Manifest,
    by_identity: HashMap<(u64, i64), (&'a Name, &'a Entry)>,
    rules: PastRules,
    /// The folders that have been moved, each with the name that it had.
    moved: HashMap<&'a [u8], &'a Name>,
}

impl<'a> Past<'a> {
    fn of(last: &'a Manifest, listing: &'a Listing) -> Self {
        let by_identity: HashMap<_, _> = last
            .entries
            .iter()
            .map(|it| (it.1.stamp.identity(), it))
            .collect();
        let folders = listing.found.iter().filter(|found| found.stamp.is_folder());
        let moved = folders.filter_map(|found| {
            let (name, _) = by_identity
                .get(&found.stamp.identity())
                .filter(|(name, _)| **name != found.name)?;
            Some((&found.name[..], *name))
        });
        Self {
            last,
            moved: moved.collect(),
            by_identity,
            rules: PastRules::new(&last.ignore_files, listing.ignores_case),
        }
    }

    fn arrival(&self, found: &Found, is_tracked: bool) -> Arrival {
        let Found { name, stamp, .. } = found;
        let same_file = self
            .by_identity
            .get(&stamp.identity())
            .map(|(_, entry)| *entry);
        if let Some(moved) = same_file.filter(|entry| entry.is_file()) {
            return Arrival::New {
                is_private: moved.is_private() && !is_tracked,
            };
        }
        let moved_folder =
            names::folders_above(name).find_map(|folder| Some((folder, self.moved.get(folder)?)));
        let former_name = moved_folder.map_or(name.clone(), |(folder, former)| {
            [former, &name[folder.len()..]].concat()
        });
        let is_left_out_file = |entry: &&Entry| {
            entry.kind == Kind::LeftOut && FileMode::of(entry.stamp.mode).is_some()
        };
        let was_listed = same_file
            .or(self.last.entries.get(&former_name))
            .filter(is_left_out_file)
            .is_some();
        let was_ignored = was_listed || self.rules.ignore_file(&former_name);
        // A file that is older than the last snapshot, and not in it, has been moved in from an ignored folder or from
        // outside. An unpacked file has an old time of modification too, so that time alone shows nothing.
        let is_old = match stamp.born {
            0 => was_ignored && self.last.is_after(stamp.modified),
            born => self.last.is_after(born),
        };
        let is_untouched =
            self.last.is_after(stamp.changed) || same_file.is_some_and(|it| it.stamp == *stamp);
        // Nothing is known of what an ignored folder held, and an editor gives an old file a new time of birth.
        let was_in_left_out_folder = names::folders_above(&former_name).any(|folder| {
            self.last
                .entries
                .get(folder)
                .is_some_and(|it| it.kind == Kind::LeftOut)
        });
        match (
            was_listed || is_old || was_in_left_out_folder,
            was_ignored && !is_tracked,
        ) {
            (true, true) if is_untouched => Arrival::Untouched,
            (true, _) => Arrival::Old {
                is_private: !is_tracked,
            },
            (false, true) => Arrival::Unignored,
            (false, false) => Arrival::New { is_private: false },
        }
    }
}

/// What must have changed since `moment`, for a time that no snapshot covers. Only the files' times can tell, so what
/// they held before is not known.
pub fn changed_since(manifest: &Manifest, listing: &Listing, moment: i64) -> Vec<Edit> {
    let edit = |name: &Name, before, after, is_private| Edit {
        path: ProjectPath::from_bytes(name),
        before,
        after,
        suspect: Some(Suspect::Git),
        is_private,
    };
    let is_touched = |entry: &Entry| !manifest::is_before(entry.stamp.changed, moment);
    let touched = manifest
        .entries
        .iter()
        .filter(|(_, entry)| is_touched(entry))
        .filter_map(|(name, entry)| {
            let after = entry.version()?;
            // An editor may have replaced the file with a new one, so its time of birth does not show that it is new.
            Some(edit(
                name,
                Some(FileVersion::unread(after.mode)),
                Some(after),
                entry.is_private(),
            ))
        });
    let own = listing.own_repository();
    let deleted = own.tracked().iter().filter(|name| {
        let folder = names::folders_above(name).find_map(|folder| manifest.entries.get(folder));
        let is_missing =
            manifest.entries.get(name).is_none() && own.skipped.binary_search(name).is_err();
        is_missing && folder.is_none_or(is_touched)
    });
    let deleted = deleted.map(|name| {
        edit(
            name,
            FileMode::of(0o100_644).map(FileVersion::unread),
            None,
            false,
        )
    });
    touched.chain(deleted).collect()
}
