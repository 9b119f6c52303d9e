//! Asks the user's repository what, other than an agent, may have made an edit.

use std::collections::HashSet;

use super::git::{self, Git};
use crate::domain::{Edit, Suspect};

/// None outside git, and before the first commit.
pub fn head(git: &Git) -> Option<String> {
    git.borrowed.as_ref()?;
    git.users(&["rev-parse", "--quiet", "--verify", "HEAD"])
        .ok()
        .map(|commit| git::line(&commit))
}

/// Marks the edits that came with a move of HEAD from `old` to `new`. A commit moves HEAD too, but edits no file.
pub fn suspect_git(git: &Git, old: Option<&str>, new: Option<&str>, edits: &mut [Edit]) {
    if edits.is_empty() || old == new || has_only_committed(git, old) {
        return;
    }
    let listed = old.zip(new).and_then(|(old, new)| {
        git.users(&["diff-tree", "-r", "-z", "--name-only", old, new])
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
        .users(&[
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "-n",
            "200",
            "--format=%H %gs",
            "HEAD",
            "--",
        ])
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
pub fn suspect_check(git: &Git, edits: &mut [Edit]) {
    let listed = git.users(&["ls-files", "-z", "--recurse-submodules"]).ok();
    let tracked: Option<HashSet<_>> = listed.as_ref().map(|names| git::fields(names).collect());
    for edit in edits.iter_mut().filter(|edit| edit.suspect.is_none()) {
        let is_untracked = match &tracked {
            Some(tracked) => !tracked.contains(&edit.path.to_bytes()[..]),
            None => edit.before.is_none(),
        };
        if is_untracked {
            edit.suspect = Some(Suspect::Check);
        }
    }
}
