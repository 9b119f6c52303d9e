//! Turns a change set into a patch that `git apply` can read.

use std::collections::BTreeMap;
use std::time::Duration;

use super::git;
use super::objects::{self, MAX_KEPT_BYTES};
use super::store::Snapshots;
use crate::domain::text::printable;
use crate::domain::{Change, ChangeSet, ProjectPath, Result, secrets};

const TIME: Duration = Duration::from_secs(30);

pub struct Patch {
    pub text: Vec<u8>,
    /// The lines added to and removed from each text file.
    pub lines: BTreeMap<ProjectPath, (u32, u32)>,
}

/// Opens a diff that is not the whole truth. To git it is a hunk with no file, so `git apply` refuses all of it.
pub const INCOMPLETE_MARK: &str = "@@ -0,0 +0,0 @@ This diff is ";

impl Patch {
    /// What may be stored in place of the true text. None if that may be stored as it is.
    pub fn for_the_ledger(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let redacted = secrets::redacted_content(&self.text);
        let flaw = match *redacted == self.text {
            false => "redacted",
            true if self.text.len() > max_bytes => "cut off at the artifact limit",
            true => return None,
        };
        let mut text = format!("{INCOMPLETE_MARK}{flaw}, and cannot be applied. `hcx diff` has it whole where the work was done.\n").into_bytes();
        for line in redacted.split_inclusive(|&byte| byte == b'\n') {
            // `patch` would pass over the first line, so no other heading is left in a form that it knows.
            let is_heading = [&b"@@ "[..], b"diff --git "]
                .iter()
                .any(|start| line.starts_with(start));
            text.extend([if is_heading { &b"# "[..] } else { b"" }, line].concat());
        }
        text.truncate(max_bytes);
        Some(text)
    }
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
    let shown = changes.filtered(|_, change| has_bytes(change) && !change.is_private);

    let trees = [
        objects::write_tree(
            &git,
            shown
                .iter()
                .filter_map(|(path, change)| Some((path, change.before.as_ref()?))),
        )?,
        objects::write_tree(
            &git,
            shown
                .iter()
                .filter_map(|(path, change)| Some((path, change.after.as_ref()?))),
        )?,
    ];
    let compare = |format: &[&str]| {
        git.borrowing(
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
    for (path, change) in changes.iter() {
        let remark = match (&change.before, &change.after) {
            _ if change.is_private => {
                "It was ignored or outside the project, so its contents are not shown.".into()
            }
            _ if !has_bytes(change) => "It is too large to show, or hcx lacks its bytes.".into(),
            // A patch knows of no permission but whether the owner may run the file.
            (Some(old), Some(new))
                if old.object == new.object
                    && (old.mode.bits() ^ new.mode.bits()) & !0o677 == 0 =>
            {
                format!(
                    "Its mode went from {:o} to {:o}.",
                    old.mode.permissions(),
                    new.mode.permissions()
                )
            }
            _ => continue,
        };
        text.extend(
            format!(
                "# {} was {}. {remark}\n",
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
