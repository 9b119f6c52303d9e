//! Asks git about the caller's worktree, for handoffs. Outside git, or without it, this finds
//! nothing.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use crate::client::machine::Machine;
use crate::domain::text::clip;
use crate::domain::{Digest, Drift, Result, Worktree};
use crate::protocol::queries::CompareWorktree;
use crate::store::copy_hashing;

const MAX_FILES_KEPT: usize = 2_000;
const MAX_FILES_SHOWN: usize = 60;
/// A file above this size is compared by its size alone.
const MAX_HASHED_BYTES: u64 = 4 << 20;
const MAX_SUBJECT_BYTES: usize = 100;

fn git(root: &Path, arguments: &[&str]) -> Option<String> {
    let output = crate::os::git::reading(root)
        .args(arguments)
        .output()
        .ok()?;
    output.status.success().then(|| {
        String::from_utf8_lossy(&output.stdout)
            .trim_end_matches('\n')
            .into()
    })
}

fn content_of(path: &Path) -> Option<Digest> {
    let file = path.symlink_metadata().ok()?;
    if !file.is_file() || file.len() > MAX_HASHED_BYTES {
        return Some(Digest::of(file.len().to_string()));
    }
    Some(
        copy_hashing(File::open(path).ok()?, std::io::sink())
            .ok()?
            .0,
    )
}

pub fn read(root: &Path) -> Option<Worktree> {
    let status = git(
        root,
        &[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=all",
        ],
    )?;
    let paths = status
        .split('\0')
        .filter_map(|entry| entry.get(3..))
        .take(MAX_FILES_KEPT);
    Some(Worktree {
        branch: git(root, &["symbolic-ref", "--short", "-q", "HEAD"]),
        commit: git(root, &["rev-parse", "--verify", "-q", "HEAD"]),
        changed: paths
            .map(|path| (path.into(), content_of(&root.join(path))))
            .collect(),
    })
}

pub fn compare(query: &CompareWorktree, machine: &Machine) -> Result<Option<Drift>> {
    let root = &machine.project.root;
    let then = &query.then;
    let Some(now) = read(root) else {
        return Ok(None);
    };
    // The handoff may come from another machine, so its commit must be plain hex, which git cannot
    // take for an option.
    let base = then
        .commit
        .as_deref()
        .filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let range = base.map_or("HEAD".into(), |base| format!("{base}..HEAD"));
    let commits = git(
        root,
        &[
            "log",
            "--no-show-signature",
            "--format=%h %s",
            "-n",
            "20",
            &range,
            "--",
        ],
    )
    .unwrap_or_default();
    let committed = match base {
        Some(base) => git(
            root,
            &[
                "diff",
                "--name-only",
                "-z",
                "--no-renames",
                base,
                "HEAD",
                "--",
            ],
        ),
        None => git(root, &["ls-files", "-z"]),
    };
    let touched = committed
        .iter()
        .flat_map(|paths| paths.split_terminator('\0'));
    let touched: BTreeSet<_> = touched
        .chain(
            now.changed
                .keys()
                .chain(then.changed.keys())
                .map(String::as_str),
        )
        .collect();
    let differs = |path: &&str| {
        let is_inside = machine
            .project
            .locate(&root.join(path).to_string_lossy())
            .is_ok();
        is_inside
            && then
                .changed
                .get(*path)
                .is_none_or(|before| *before != content_of(&root.join(path)))
    };
    Ok(Some(Drift {
        new_commits: commits
            .lines()
            .map(|line| clip(line, MAX_SUBJECT_BYTES))
            .collect(),
        changed_files: touched
            .into_iter()
            .filter(differs)
            .take(MAX_FILES_SHOWN)
            .map(String::from)
            .collect(),
        diverged: base
            .is_some_and(|base| git(root, &["merge-base", "--is-ancestor", base, "HEAD"]).is_none())
            .then_some(true),
        branch: now.branch.clone(),
        commit: now.commit.clone(),
    }))
}
