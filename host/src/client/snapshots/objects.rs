//! The bytes of files, as git's objects.

use std::collections::HashMap;

use super::git::{self, Git};
use crate::domain::{FileVersion, ProjectPath, Result};

/// A larger file is known only by its digest.
pub const MAX_KEPT_BYTES: u64 = 8 << 20;

/// The sizes of those objects that can be read, from either repository.
pub fn sizes<'a>(
    git: &Git,
    objects: impl IntoIterator<Item = &'a str>,
) -> Result<HashMap<String, u64>> {
    let asked: String = objects
        .into_iter()
        .map(|object| format!("{object}\n"))
        .collect();
    if asked.is_empty() {
        return Ok(HashMap::new());
    }
    let answers = git.borrowing(
        &[
            "cat-file",
            "--buffer",
            "--batch-check=%(objectname) %(objectsize)",
        ],
        asked.as_bytes(),
    )?;
    let read = |answer: &str| {
        let (object, size) = answer.split_once(' ')?;
        Some((object.into(), size.parse().ok()?))
    };
    Ok(git::line(&answers).lines().filter_map(read).collect())
}

/// Copies objects into the private repository, since the user's `git gc` may prune them from theirs.
pub fn keep<'a>(git: &Git, versions: impl IntoIterator<Item = &'a FileVersion>) -> Result<()> {
    if git.borrowed.is_none() {
        return Ok(());
    }
    let sizes = sizes(
        git,
        versions.into_iter().map(|version| version.object.as_str()),
    )?;
    let small: String = sizes
        .iter()
        .filter(|&(_, &size)| size <= MAX_KEPT_BYTES)
        .map(|(object, _)| format!("{object}\n"))
        .collect();
    if !small.is_empty() {
        let pack = git.dir.join("objects/pack/pack");
        git.borrowing(
            &[
                "pack-objects",
                "--quiet",
                "--window=0",
                &pack.to_string_lossy(),
            ],
            small.as_bytes(),
        )?;
    }
    Ok(())
}

/// Puts these versions in the index, without looking at the worktree.
pub fn stage<'a>(
    git: &Git,
    files: impl IntoIterator<Item = (&'a ProjectPath, &'a FileVersion)>,
) -> Result<()> {
    let entries: Vec<_> = files
        .into_iter()
        .map(|(path, version)| [format!("{version}\t").into_bytes(), path.to_bytes()].concat())
        .collect();
    git.own(
        &["update-index", "-z", "--index-info"],
        &git::name_list(&entries),
    )
    .map(drop)
}

/// Stores the index as a tree, and returns that tree's digest.
pub fn write_tree(git: &Git) -> Result<String> {
    Ok(git::line(&git.own(&["write-tree", "--missing-ok"], b"")?))
}
