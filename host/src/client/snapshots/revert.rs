//! Takes a change set out of the worktree. Every file is planned before the first is touched.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::git::{self, Git};
use super::objects;
use super::series::Snapshots;
use crate::domain::{
    Attribution, Change, ChangeSet, Code, Error, FileMode, FileVersion, ProjectPath, Result, text,
};
use crate::os::files;

const TIME: Duration = Duration::from_secs(300);

/// Returns what it did, which can itself be reverted.
pub fn revert(snapshots: &Snapshots, changes: &ChangeSet) -> Result<ChangeSet> {
    let git = snapshots.open(TIME)?;
    let current = files_of(&git, &snapshots.take(TIME)?.tree)?;
    let versions = changes
        .iter()
        .flat_map(|(path, change)| {
            [
                change.before.as_ref(),
                change.after.as_ref(),
                current.get(path),
            ]
        })
        .flatten();
    let sizes = objects::sizes(&git, versions.map(|version| version.object.as_str()))?;

    let mut plan = ChangeSet::default();
    let mut conflicts = Vec::new();
    let mut missing = Vec::new();
    for (path, change) in changes.iter() {
        let now = current.get(path).cloned();
        if now == change.before {
            continue;
        }
        // The present bytes are needed too, or the revert could not be undone.
        if [&change.before, &change.after, &now]
            .into_iter()
            .flatten()
            .any(|version| !sizes.contains_key(&version.object))
        {
            missing.push(path);
            continue;
        }
        let target = if now == change.after {
            Some(change.before.clone())
        } else {
            merge(&git, change, now.as_ref())?.map(Some)
        };
        match target {
            Some(after) => plan.add(
                path.clone(),
                Change {
                    before: now,
                    after,
                    attribution: Attribution::Own,
                },
            ),
            None => conflicts.push(path),
        }
    }
    conflicts.extend(
        plan.iter()
            .filter(|(path, change)| change.before.is_none() && is_obstructed(&git, path, &plan))
            .map(|(path, _)| path),
    );
    let hint = "Nothing was touched. Name the other files to revert only those.";
    if !missing.is_empty() {
        return Code::NotFound.refuse(
            format!(
                "hcx has no copy of the bytes of {}.",
                text::some_of(missing)
            ),
            hint,
        );
    }
    if !conflicts.is_empty() {
        return Code::Conflict.refuse(
            format!(
                "Later edits conflict with this in {}.",
                text::some_of(conflicts)
            ),
            hint,
        );
    }
    objects::keep(
        &git,
        plan.iter().filter_map(|(_, change)| change.before.as_ref()),
    )?;
    apply(&git, &plan)?;
    Ok(plan)
}

fn files_of(git: &Git, tree: &str) -> Result<BTreeMap<ProjectPath, FileVersion>> {
    let listed = git.own(&["ls-tree", "-r", "-z", tree], b"")?;
    let entries = git::fields(&listed).filter_map(git::split_name);
    Ok(entries
        .filter_map(|(about, name)| {
            Some((
                ProjectPath::from_bytes(name),
                about.replace(" blob", "").parse().ok()?,
            ))
        })
        .collect())
}

/// The file without the change, but with the edits made since. None if the two conflict.
fn merge(git: &Git, change: &Change, now: Option<&FileVersion>) -> Result<Option<FileVersion>> {
    let (Some(now), Some(after), Some(before)) = (now, &change.after, &change.before) else {
        return Ok(None);
    };
    if [now, after, before]
        .iter()
        .any(|version| version.mode == FileMode::Link)
    {
        return Ok(None);
    }
    let mode = if now.mode == after.mode {
        before.mode
    } else {
        now.mode
    };
    // One side may have changed only the mode. Git would refuse to merge even that, if the file is binary.
    if now.object == after.object || before.object == after.object {
        let kept = if now.object == after.object {
            before
        } else {
            now
        };
        return Ok(Some(FileVersion {
            mode,
            object: kept.object.clone(),
        }));
    }
    let scratch =
        tempfile::tempdir_in(&git.dir).map_err(|cause| Error::storage(&git.dir, cause))?;
    let mut sides = Vec::new();
    for (name, version) in [("now", now), ("after", after), ("before", before)] {
        let file = scratch.path().join(name);
        files::store(
            &file,
            git.borrowing(&["cat-file", "blob", &version.object], b"")?,
        )?;
        sides.push(file.to_string_lossy().into_owned());
    }
    let Ok(merged) = git.own(
        &["merge-file", "--stdout", &sides[0], &sides[1], &sides[2]],
        b"",
    ) else {
        return Ok(None);
    };
    Ok(Some(FileVersion {
        mode,
        object: git::line(&git.own(&["hash-object", "-w", "--stdin"], &merged)?),
    }))
}

/// Whether something that the plan leaves alone stands where a file is to be restored. It may be an ignored file.
fn is_obstructed(git: &Git, path: &ProjectPath, plan: &ChangeSet) -> bool {
    let full = git.locate(path);
    let stays = |file: &std::path::Path| {
        let name = file
            .strip_prefix(&git.root)
            .unwrap_or(file)
            .as_os_str()
            .as_encoded_bytes();
        plan.get(&ProjectPath::from_bytes(name))
            .is_none_or(|change| change.after.is_some())
    };
    let is_a_file = |path: &std::path::Path| path.symlink_metadata().is_ok_and(|it| !it.is_dir());
    let mut on_the_way: Vec<_> = full
        .ancestors()
        .take_while(|folder| *folder != git.root)
        .collect();
    on_the_way.reverse();
    if let Some(file) = on_the_way.into_iter().find(|path| is_a_file(path)) {
        return stays(file);
    }
    let inside = ignore::WalkBuilder::new(&full)
        .standard_filters(false)
        .build();
    inside
        .flatten()
        .any(|entry| is_a_file(entry.path()) && stays(entry.path()))
}

fn apply(git: &Git, plan: &ChangeSet) -> Result<()> {
    let restored: Vec<_> = plan
        .iter()
        .filter_map(|(path, change)| Some((path, change.after.as_ref()?)))
        .collect();
    let scratch =
        tempfile::tempdir_in(&git.dir).map_err(|cause| Error::storage(&git.dir, cause))?;
    let git = git.with_index(&scratch.path().join("index"));
    objects::stage(&git, restored.iter().copied())?;
    let replaced: Vec<_> = plan
        .iter()
        .filter(|(_, change)| {
            change
                .before
                .as_ref()
                .is_some_and(|version| version.mode != FileMode::Link)
        })
        .filter_map(|(path, change)| {
            Some((
                git.locate(path),
                change.after.as_ref()?.mode,
                git.locate(path).metadata().ok()?,
            ))
        })
        .collect();

    for (path, _) in plan.iter().filter(|(_, change)| change.after.is_none()) {
        let file = git.locate(path);
        fs::remove_file(&file).map_err(|cause| Error::storage(&file, cause))?;
        // A folder that is left empty goes too, as it would with git.
        _ = file
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != git.root)
            .try_for_each(fs::remove_dir);
    }
    git.borrowing(&["checkout-index", "--force", "--all"], b"")?;
    for (file, mode, old) in replaced
        .into_iter()
        .filter(|(_, mode, _)| *mode != FileMode::Link)
    {
        files::restore_permissions(&file, &old, mode == FileMode::Executable)
            .map_err(|cause| Error::storage(&file, cause))?;
    }
    Ok(())
}
