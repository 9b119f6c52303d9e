//! Takes changes back out of the worktree. This works out what each file must become, and [`super::swap`] then does it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::entries::{Entry, Kind};
use super::git::{self, Git};
use super::manifest::Manifest;
use super::names;
use super::objects::{self, MAX_KEPT_BYTES};
use super::record::{Author, Record};
use super::store::{Locked, Snapshots, Taken};
use super::swap::Swap;
use crate::domain::{
    Attribution, Change, ChangeSet, Edit, FileMode, FileVersion, Interval, ProjectPath, Result,
    Revert,
};
use crate::os::files::{self, Stamp};

/// How long a revert may take.
pub const REVERT_TIME: Duration = Duration::from_secs(300);

/// What a revert would do.
#[derive(Default)]
pub struct Plan {
    /// They lead from the worktree as it is to one without the reverted changes.
    pub changes: ChangeSet,
    /// The files in which later edits are in the way.
    pub conflicts: Vec<ProjectPath>,
    /// The files whose bytes were not kept.
    pub missing: Vec<ProjectPath>,
}

/// Each file's changes, oldest first. Two that follow on each other are joined, so what lies between two is someone else's.
type Layers<'a> = BTreeMap<&'a ProjectPath, Vec<Change>>;

fn layers_of(sets: &[ChangeSet]) -> Layers<'_> {
    let mut layers = Layers::new();
    for (path, change) in sets.iter().flat_map(ChangeSet::iter) {
        let of_file = layers.entry(path).or_default();
        match of_file.last_mut() {
            Some(last) if last.after == change.before => *last = last.followed_by(change.clone()),
            _ => of_file.push(change.clone()),
        }
    }
    layers
        .values_mut()
        .for_each(|changes| changes.retain(|change| change.before != change.after));
    layers.retain(|_, changes| !changes.is_empty());
    layers
}

fn sizes_of<'a>(
    git: &Git,
    changes: impl Iterator<Item = &'a Change>,
    more: &'a [FileVersion],
) -> Result<HashMap<String, u64>> {
    let versions = changes
        .flat_map(|change| change.before.iter().chain(&change.after))
        .chain(more);
    objects::sizes(git, versions.map(|version| version.object.as_str()))
}

/// A file's version with each of `changes` taken out, the latest first. None if one conflicts.
fn without_all(
    git: &Git,
    changes: &[Change],
    mut version: Option<FileVersion>,
    sizes: &HashMap<String, u64>,
) -> Result<Option<Option<FileVersion>>> {
    for change in changes.iter().rev() {
        if version != change.before {
            let Some(earlier) = without(git, change, version.as_ref(), sizes)? else {
                return Ok(None);
            };
            version = earlier;
        }
    }
    Ok(Some(version))
}

impl Snapshots {
    /// The net change of `sets`, which are given oldest first, less what anyone else did to the same files in between. A file
    /// in which the two cannot be told apart is marked as uncertain.
    pub fn net(&self, sets: &[ChangeSet]) -> Result<ChangeSet> {
        let (mut net, mut interleaved) = (ChangeSet::default(), Vec::new());
        for (path, changes) in layers_of(sets) {
            match changes
                .iter()
                .cloned()
                .reduce(|sum, change| sum.followed_by(change))
            {
                Some(sum) if changes.len() > 1 => interleaved.push((path, sum, changes)),
                sum => sum.into_iter().for_each(|sum| net.add(path.clone(), sum)),
            }
        }
        if interleaved.is_empty() {
            return Ok(net);
        }
        let git = self.open(REVERT_TIME)?;
        let sizes = sizes_of(
            &git,
            interleaved.iter().flat_map(|(_, _, changes)| changes),
            &[],
        )?;
        for (path, sum, changes) in interleaved {
            let attribution = if changes.iter().any(Change::is_uncertain) {
                Attribution::Uncertain
            } else {
                Attribution::Own
            };
            let before = without_all(&git, &changes, sum.after.clone(), &sizes)
                .ok()
                .flatten();
            net.add(
                path.clone(),
                before.map_or(sum.clone(), |before| Change {
                    before,
                    attribution,
                    ..sum
                }),
            );
        }
        Ok(net)
    }

    /// For each change, and a later version of its file, whether that version lacks the change.
    pub fn find_missing(
        &self,
        changes: &[(Change, FileVersion)],
        time: Duration,
    ) -> Result<Vec<bool>> {
        let git = self.open(time)?;
        changes
            .iter()
            .map(|(change, now)| is_missing_from(&git, change, now))
            .collect()
    }
}

impl Locked<'_> {
    /// Plans to take out `sets`, which are given oldest first. With `forces`, a file that conflicts goes back to how it was
    /// before them.
    pub fn plan(&self, now: &Taken, sets: &[ChangeSet], forces: bool) -> Result<Plan> {
        let (git, now) = (&self.git, &now.manifest);
        let present = |path: &ProjectPath| now.version_of(&path.to_bytes());
        let mut layers = layers_of(sets);
        layers.retain(|path, changes| present(path) != changes[0].before);
        store_large_files(
            git,
            now,
            &ChangeSet::sum(sets).filtered(|path, _| layers.contains_key(path)),
        )?;
        let at_present: Vec<_> = layers.keys().filter_map(|path| present(path)).collect();
        let sizes = sizes_of(git, layers.values().flatten(), &at_present)?;
        let lacks = |version: &Option<FileVersion>| {
            version
                .as_ref()
                .is_some_and(|it| !sizes.contains_key(&it.object))
        };
        // A large file that was moved may be known under its old name by no digest. Its new name must then stay.
        let has_lost_a_file = layers
            .values()
            .flatten()
            .any(|change| change.after.is_none() && lacks(&change.before));
        let mut plan = Plan::default();
        for (&path, changes) in &layers {
            let (before, first) = (present(path), &changes[0].before);
            let is_large = before
                .as_ref()
                .and_then(|it| sizes.get(&it.object))
                .is_some_and(|&size| size > MAX_KEPT_BYTES);
            if lacks(&before)
                || changes.iter().any(|change| lacks(&change.before))
                || has_lost_a_file && is_large && first.is_none()
            {
                plan.missing.push(path.clone());
                continue;
            }
            match without_all(git, changes, before.clone(), &sizes)?
                .or(forces.then(|| first.clone()))
            {
                Some(after) => {
                    let is_private = changes.iter().any(|change| change.is_private);
                    plan.changes.add(
                        path.clone(),
                        Change {
                            before,
                            after,
                            attribution: Attribution::Own,
                            is_private,
                        },
                    );
                }
                None => plan.conflicts.push(path.clone()),
            }
        }
        let obstructed = plan.changes.iter().filter(|(path, change)| {
            change.before.is_none() && is_obstructed(now, path, &plan.changes)
        });
        plan.conflicts
            .extend(obstructed.map(|(path, _)| path.clone()));
        Ok(plan)
    }

    /// Makes the changes, all or none. Every version in them is stored first, so they can be reverted in turn.
    pub fn revert(
        &self,
        mut now: Taken,
        changes: &ChangeSet,
        author: Author,
        revert: Option<Revert>,
    ) -> Result<()> {
        let (git, journal, mut manifest) = (
            &self.git,
            self.store.journal(),
            std::mem::take(&mut now.manifest),
        );
        let versions = changes
            .iter()
            .flat_map(|(_, change)| change.before.iter().chain(&change.after));
        objects::keep(
            git,
            versions.map(|version| version.object.as_str()),
            u64::MAX,
        )?;
        let mut swap = Swap::new(&manifest, changes)?;
        let outcome = swap
            .run(git, &manifest, &journal)
            .and_then(|()| self.record(&mut manifest, changes, author, revert));
        if outcome.is_ok() {
            swap.finish(git)
        } else {
            swap.roll_back(git)?
        }
        _ = std::fs::remove_file(journal);
        outcome
    }

    fn record(
        &self,
        manifest: &mut Manifest,
        changes: &ChangeSet,
        author: Author,
        revert: Option<Revert>,
    ) -> Result<()> {
        let (mut edits, mut ignored) = (Vec::new(), Vec::new());
        let mut entries = BTreeMap::new();
        for (path, change) in changes.iter() {
            let (name, is_private) = (path.to_bytes(), change.is_private);
            let was_in_view = manifest.entries.get(&name).is_some_and(Entry::is_file);
            let is_ignored = manifest.ignored.remove(&name).is_some()
                || is_private && !was_in_view && revert.is_none();
            let entry = change.after.as_ref().map(|version| {
                // The stamp is newer than the manifest, so the next snapshot reads the file again.
                let stamp = Stamp {
                    mode: version.mode.bits(),
                    ..Stamp::at(&self.git.locate(&name)).unwrap_or_default()
                };
                let mut entry = Entry {
                    stamp,
                    kind: Kind::File {
                        object: version.object.clone(),
                        is_private,
                    },
                };
                if is_ignored {
                    manifest.ignored.insert(name.clone(), entry.clone());
                    entry.kind = Kind::LeftOut;
                }
                entry
            });
            entries.insert(name, entry);
            let edit = Edit {
                path: path.clone(),
                before: change.before.clone(),
                after: change.after.clone(),
                suspect: None,
                is_private,
            };
            manifest.add_to_tree(&edit);
            if is_ignored { &mut ignored } else { &mut edits }.push(edit);
        }
        manifest.entries.update(entries);
        manifest.latest += 1;
        manifest.reverts.push(manifest.latest);
        let interval = Interval {
            number: manifest.latest,
            during_check: false,
            edits,
            revert,
        };
        self.store.add(&Record {
            interval,
            ignored,
            times: BTreeMap::new(),
            author: Some(author),
        })?;
        manifest.write(&self.store.manifest_file())
    }
}

/// A snapshot does not keep a large file's bytes, but a revert that is about to replace them must.
fn store_large_files(git: &Git, now: &Manifest, changes: &ChangeSet) -> Result<()> {
    let restorable = objects::sizes(
        git,
        changes
            .iter()
            .filter_map(|(_, change)| Some(change.before.as_ref()?.object.as_str())),
    )?;
    let large = changes
        .iter()
        .filter(|(_, change)| {
            change
                .before
                .as_ref()
                .is_none_or(|it| restorable.contains_key(&it.object))
        })
        .filter_map(|(path, _)| {
            let (name, entry) = now.entries.get_key_value(&path.to_bytes())?;
            (entry.is_file() && entry.stamp.size > MAX_KEPT_BYTES).then_some(&name[..])
        });
    objects::hash(git, &large.collect::<Vec<_>>(), &[]).map(drop)
}

/// The file without the change, but with the edits made since. The outer None means that the two conflict, and the inner
/// one that there is no such file.
fn without(
    git: &Git,
    change: &Change,
    now: Option<&FileVersion>,
    sizes: &HashMap<String, u64>,
) -> Result<Option<Option<FileVersion>>> {
    let (Some(now), Some(after), Some(before)) = (now, &change.after, &change.before) else {
        let has_same_bytes = now.map(|it| &it.object) == change.after.as_ref().map(|it| &it.object);
        return Ok(has_same_bytes.then(|| change.before.clone()));
    };
    if now == after {
        return Ok(Some(Some(before.clone())));
    }
    let sides = [now, after, before];
    if sides.iter().any(|version| version.mode == FileMode::LINK) {
        return Ok(None);
    }
    let object = if now.object == after.object {
        Some(before.object.clone())
    } else if before.object == after.object || before.object == now.object {
        Some(now.object.clone())
    } else if sizes.contains_key(&after.object) {
        merge(git, sides.map(|version| version.object.as_str()))?
    } else {
        None
    };
    let mode = if now.mode == after.mode {
        before.mode
    } else {
        now.mode
    };
    Ok(object.map(|object| Some(FileVersion { mode, object })))
}

/// Merges the changes that lead from the second object to each of the others. None if they conflict, or are binary.
fn merge(git: &Git, objects: [&str; 3]) -> Result<Option<String>> {
    let scratch = git.scratch()?;
    let sides = ["ours", "base", "theirs"].map(|name| scratch.path().join(name));
    for (file, bytes) in sides.iter().zip(objects::read(git, &objects)?) {
        files::store(file, bytes)?;
    }
    let [ours, base, theirs] = sides.each_ref().map(|file| file.to_string_lossy());
    let Ok(merged) = git.own(&["merge-file", "--stdout", &ours, &base, &theirs], b"") else {
        return Ok(None);
    };
    Ok(Some(git::line(
        &git.own(&["hash-object", "-w", "--stdin"], &merged)?,
    )))
}

/// Whether a change is missing from the file as it is now, in whole or in part. An edit of the very lines that it made
/// does not count, since that builds on it.
fn is_missing_from(git: &Git, change: &Change, now: &FileVersion) -> Result<bool> {
    let (Some(before), Some(after)) = (&change.before, &change.after) else {
        return Ok(false);
    };
    let sides = [now, before, after].map(|version| version.object.as_str());
    let sizes = objects::sizes(git, sides)?;
    if !sides.iter().all(|object| {
        sizes
            .get(*object)
            .is_some_and(|&size| size <= MAX_KEPT_BYTES)
    }) {
        return Ok(false);
    }
    if let Some(redone) = merge(git, sides)? {
        return Ok(redone != now.object);
    }
    // It no longer applies, as after `git stash` has taken the lines around it too.
    let texts = objects::read(git, &sides)?;
    let [now, before, after] = [0, 1, 2].map(|side| {
        texts[side]
            .split(|&byte| byte == b'\n')
            .collect::<HashSet<_>>()
    });
    Ok(now.is_subset(&before) && !after.is_subset(&before))
}

/// Whether something that the plan leaves alone stands where a file is to be restored. It may be an ignored file.
fn is_obstructed(now: &Manifest, path: &ProjectPath, plan: &ChangeSet) -> bool {
    let name = path.to_bytes();
    let stays = |name: &[u8]| {
        plan.get(&ProjectPath::from_bytes(name))
            .is_none_or(|change| change.after.is_some())
    };
    let mut above =
        names::folders_above(&name).filter_map(|folder| now.entries.get_key_value(folder));
    let mut at_or_inside = now
        .entries
        .get_key_value(&name)
        .into_iter()
        .chain(now.entries.inside(&name).iter());
    above.any(|(folder, entry)| !entry.stamp.is_folder() && stays(folder))
        || at_or_inside.any(|(name, entry)| entry.kind != Kind::Folder && stays(name))
}
