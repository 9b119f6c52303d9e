//! Turns a change set into a patch that `git apply` can read.

use std::collections::BTreeMap;
use std::time::Duration;

use super::git;
use super::objects::{self, MAX_KEPT_BYTES};
use super::series::Snapshots;
use crate::domain::text::printable;
use crate::domain::{Change, ChangeSet, Error, ProjectPath, Result};

const TIME: Duration = Duration::from_secs(30);

pub struct Patch {
    pub text: Vec<u8>,
    /// The lines added to and removed from each text file.
    pub lines: BTreeMap<ProjectPath, (u32, u32)>,
}

pub fn make_patch(snapshots: &Snapshots, changes: &ChangeSet) -> Result<Patch> {
    let git = snapshots.open(TIME)?;
    let versions = changes
        .iter()
        .flat_map(|(_, change)| change.before.iter().chain(&change.after));
    let sizes = objects::sizes(&git, versions.map(|version| version.object.as_str()))?;
    let has_bytes = |change: &Change| {
        let mut versions = change.before.iter().chain(&change.after);
        versions.all(|version| {
            sizes
                .get(&version.object)
                .is_some_and(|&size| size <= MAX_KEPT_BYTES)
        })
    };
    let shown = changes.filtered(|_, change| has_bytes(change));

    let scratch =
        tempfile::tempdir_in(&git.dir).map_err(|cause| Error::storage(&git.dir, cause))?;
    let old = git.with_index(&scratch.path().join("before"));
    objects::stage(
        &old,
        shown
            .iter()
            .filter_map(|(path, change)| Some((path, change.before.as_ref()?))),
    )?;
    let new = git.with_index(&scratch.path().join("after"));
    objects::stage(
        &new,
        shown
            .iter()
            .filter_map(|(path, change)| Some((path, change.after.as_ref()?))),
    )?;
    let trees = [objects::write_tree(&old)?, objects::write_tree(&new)?];
    let compare = |format: &[&str]| {
        new.borrowing(
            &[
                &["diff-tree", "-r", "--no-renames"],
                format,
                &[&trees[0], &trees[1]],
            ]
            .concat(),
            b"",
        )
    };

    // Git passes over any text that comes before the first file of a patch.
    let mut text = Vec::new();
    for (path, change) in changes.iter().filter(|(_, change)| !has_bytes(change)) {
        text.extend(
            format!(
                "# {} was {}. It is too large to show, or its bytes are gone.\n",
                printable(path.as_str()),
                change.kind()
            )
            .bytes(),
        );
    }
    // A binary file's bytes are left out, since models read this. With whole digests, git finds them in the repository.
    text.extend(compare(&["--patch", "--full-index"])?);
    Ok(Patch {
        text,
        lines: git::fields(&compare(&["--numstat", "-z"])?)
            .filter_map(line_counts)
            .collect(),
    })
}

/// None for a binary file, whose counts git gives as `-`.
fn line_counts(field: &[u8]) -> Option<(ProjectPath, (u32, u32))> {
    let (added, rest) = git::split_name(field)?;
    let (removed, name) = git::split_name(rest)?;
    Some((
        ProjectPath::from_bytes(name),
        (added.parse().ok()?, removed.parse().ok()?),
    ))
}
