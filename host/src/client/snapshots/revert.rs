//! Works out what each file must become for a change set to be taken out. [`super::swap`] then does it.

use std::collections::{HashMap, HashSet};

use super::git::{self, Git};
use super::manifest::{Kind, Manifest};
use super::names::{self};
use super::objects::{self, MAX_KEPT_BYTES};
use crate::domain::{
    Attribution, Change, ChangeSet, Code, FileMode, FileVersion, ProjectPath, Result, text,
};
use crate::os::files;

const HINT: &str = "Nothing was touched. Name the other files to revert only those.";

/// The changes that lead from the worktree as `now` has it to one without `changes`. Every version in them is stored, so
/// they can be reverted in turn.
pub fn plan(git: &Git, now: &Manifest, changes: &ChangeSet) -> Result<ChangeSet> {
    let present = |path: &ProjectPath| now.version_of(&path.to_bytes());
    let changes = changes.filtered(|path, change| present(path) != change.before);
    store_large_files(git, now, &changes)?;
    let versions: Vec<_> = changes
        .iter()
        .flat_map(|(path, it)| [it.before.clone(), it.after.clone(), present(path)])
        .flatten()
        .collect();
    let sizes = objects::sizes(git, versions.iter().map(|version| version.object.as_str()))?;

    let mut plan = ChangeSet::default();
    let (mut conflicts, mut missing) = (Vec::new(), Vec::new());
    for (path, change) in changes.iter() {
        let before = present(path);
        if [&change.before, &before]
            .into_iter()
            .flatten()
            .any(|version| !sizes.contains_key(&version.object))
        {
            missing.push(path);
        } else if let Some(after) = without(git, change, before.as_ref(), &sizes)? {
            plan.add(
                path.clone(),
                Change {
                    before,
                    after,
                    attribution: Attribution::Own,
                    is_private: change.is_private,
                },
            );
        } else {
            conflicts.push(path);
        }
    }
    conflicts.extend(
        plan.iter()
            .filter(|(path, change)| change.before.is_none() && is_obstructed(now, path, &plan))
            .map(|(path, _)| path),
    );
    if !missing.is_empty() {
        return Code::NotFound.refuse(
            format!(
                "hcx has no copy of the bytes of {}.",
                text::some_of(missing)
            ),
            HINT,
        );
    }
    if !conflicts.is_empty() {
        return Code::Conflict.refuse(
            format!(
                "Later edits conflict with this in {}.",
                text::some_of(conflicts)
            ),
            HINT,
        );
    }
    objects::keep(
        git,
        plan.iter()
            .flat_map(|(_, change)| change.before.iter().chain(&change.after)),
        u64::MAX,
    )?;
    Ok(plan)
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
pub fn is_missing_from(git: &Git, change: &Change, now: &FileVersion) -> Result<bool> {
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
        .chain(now.inside(&name));
    above.any(|(folder, entry)| !entry.stamp.is_folder() && stays(folder))
        || at_or_inside.any(|(name, entry)| entry.kind != Kind::Folder && stays(name))
}
