//! Asks the user's repository what, other than an agent, may have made an edit.

use std::collections::HashSet;

use super::git::{self, Git};
use super::manifest::Manifest;
use super::names::{self};
use super::walk::Listing;
use crate::domain::{Edit, FileVersion, Suspect};

/// Drops the edits in which git has only put files that it had on the disk, or taken them off it. That happens when a
/// submodule is checked out, and when a sparse checkout grows or shrinks.
pub fn drop_checkouts(
    git: &Git,
    last: &Manifest,
    next: &Manifest,
    listing: &Listing,
    edits: &mut Vec<Edit>,
) {
    let own = listing.own_repository();
    if last.sparseness != next.sparseness {
        let committed = last
            .head
            .commit
            .as_ref()
            .map(|head| own.files_of(git, head))
            .unwrap_or_default();
        edits.retain_mut(|edit| {
            let name = edit.path.to_bytes();
            let is_taken_off = edit.after.is_none() && own.skipped.binary_search(&name).is_ok();
            !is_taken_off && !is_checked_out(edit, committed.get(&name))
        });
    }
    let was_there = |folder| {
        last.ignore_files
            .get(folder)
            .is_some_and(|it| it.excludes.is_some())
    };
    let submodules = listing.repositories[1..]
        .iter()
        .filter(|it| !was_there(&it.folder) && listing.is_tracked(&it.folder));
    for submodule in submodules {
        let committed = submodule.files_of(git, "HEAD");
        let prefix = names::join(&submodule.folder, b"");
        edits.retain_mut(|edit| {
            let name = edit.path.to_bytes();
            if name.starts_with(&prefix) {
                edit.suspect = Some(Suspect::Git);
            }
            !is_checked_out(edit, committed.get(&name))
        });
    }
}

/// Whether a new file is just as git has it. One that differs has been edited since git wrote it, and so was not added.
fn is_checked_out(edit: &mut Edit, committed: Option<&FileVersion>) -> bool {
    let (None, Some(after), Some(committed)) = (&edit.before, &edit.after, committed) else {
        return false;
    };
    if after.object == committed.object {
        return true;
    }
    // Git's copy may have gone through a filter, so it does not tell what the file held.
    edit.before = Some(FileVersion::unread(after.mode));
    edit.suspect = Some(Suspect::Git);
    false
}

/// Marks the edits that came with a move of HEAD from `old` to `new`. A commit moves HEAD too, but edits no file.
pub fn suspect_git(git: &Git, old: Option<&str>, new: Option<&str>, edits: &mut [Edit]) {
    if edits.is_empty() || old == new || has_only_committed(git, old) {
        return;
    }
    let listed = old.zip(new).and_then(|(old, new)| {
        git.users(
            &git.root,
            &["diff-tree", "-r", "-z", "--name-only", old, new],
        )
        .ok()
    });
    let moved: Option<HashSet<_>> = listed.as_ref().map(|names| git::fields(names).collect());
    for edit in edits {
        if moved
            .as_ref()
            .is_none_or(|moved| moved.contains(&edit.path.to_bytes()[..]))
        {
            edit.suspect = Some(Suspect::Git);
        }
    }
}

fn has_only_committed(git: &Git, since: Option<&str>) -> bool {
    let log = git
        .users(
            &git.root,
            &[
                "log",
                "--walk-reflogs",
                "--no-show-signature",
                "-n",
                "200",
                "--format=%H %gs",
                "HEAD",
                "--",
            ],
        )
        .unwrap_or_default();
    let log = git::line(&log);
    let entries = log.lines().filter_map(|entry| entry.split_once(' '));
    let moves: Vec<_> = entries
        .take_while(|&(commit, _)| Some(commit) != since)
        .collect();
    !moves.is_empty()
        && moves
            .iter()
            .all(|(_, cause)| cause.starts_with("commit") && !cause.starts_with("commit (merge)"))
}

/// Marks the edits that look like a check's output: those of files that git does not track. Outside git, only a new
/// file does.
pub fn suspect_check(listing: &Listing, edits: &mut [Edit]) {
    for edit in edits.iter_mut().filter(|edit| edit.suspect.is_none()) {
        let is_untracked = match listing.own_repository().exists() {
            true => !listing.is_tracked(&edit.path.to_bytes()),
            false => edit.before.is_none(),
        };
        if is_untracked {
            edit.suspect = Some(Suspect::Check);
        }
    }
}
