//! How changes are shown.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{ChangeKind, ChangeSet, Digest, ProjectPath, Result, Task, TaskChanges};
use crate::engine::Context;
use crate::engine::reply::listed;

/// A brief names at most this many of one attempt's files, since its reader pays for each.
pub const MAX_FILES_IN_A_BRIEF: usize = 40;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    pub added: Option<Vec<ProjectPath>>,
    pub changed: Option<Vec<ProjectPath>>,
    pub deleted: Option<Vec<ProjectPath>>,
    /// Those of the above that someone else may have edited.
    pub uncertain: Option<Vec<ProjectPath>>,
    /// How many files are left out for room.
    pub more: Option<usize>,
}

impl Files {
    pub fn of(changes: &ChangeSet, max_files: usize) -> Self {
        let shown = || changes.iter().take(max_files);
        let of_kind = |kind| {
            listed(
                shown()
                    .filter(|(_, change)| change.kind() == kind)
                    .map(|(path, _)| path.clone()),
            )
        };
        Self {
            added: of_kind(ChangeKind::Added),
            changed: of_kind(ChangeKind::Changed),
            deleted: of_kind(ChangeKind::Deleted),
            uncertain: listed(
                shown()
                    .filter(|(_, change)| change.is_uncertain())
                    .map(|(path, _)| path.clone()),
            ),
            more: Some(changes.iter().skip(max_files).count()).filter(|&more| more > 0),
        }
    }

    pub fn if_any(changes: &ChangeSet, max_files: usize) -> Option<Self> {
        (!changes.is_empty()).then(|| Self::of(changes, max_files))
    }
}

#[derive(Serialize, JsonSchema)]
struct AttemptFiles {
    attempt: u32,
    #[serde(flatten)]
    files: Files,
}

/// The size of the diff that `task_diff` gives.
#[derive(Serialize, JsonSchema)]
struct DiffSummary {
    files: usize,
    lines_added: u32,
    lines_removed: u32,
    sha256: Digest,
}

#[derive(Serialize, JsonSchema)]
pub struct ChangeDetails {
    changes: Option<Vec<AttemptFiles>>,
    /// What the tasks that this one replaces have left behind.
    inherited: Option<Files>,
    /// For a task with a workspace, what changed in the main tree meanwhile.
    in_main_tree: Option<Files>,
    diff: Option<DiffSummary>,
    accepted: Option<Vec<ProjectPath>>,
}

pub fn details(record: &TaskChanges, max_files: usize) -> ChangeDetails {
    let attempts = record.attempts.iter().filter_map(|attempt| {
        let files = Files::if_any(&attempt.all_changes(), max_files)?;
        Some(AttemptFiles {
            attempt: attempt.number,
            files,
        })
    });
    let diff = record
        .diff
        .as_ref()
        .filter(|_| record.has_current_diff() && !record.net.is_empty());
    ChangeDetails {
        changes: listed(attempts),
        inherited: Files::if_any(&record.inherited, max_files),
        in_main_tree: Files::if_any(&record.in_main_tree, max_files),
        diff: diff.map(|diff| DiffSummary {
            files: record.net.iter().count(),
            lines_added: diff
                .lines
                .values()
                .map(|&(added, _)| added)
                .fold(0, u32::saturating_add),
            lines_removed: diff
                .lines
                .values()
                .map(|&(_, removed)| removed)
                .fold(0, u32::saturating_add),
            sha256: diff.artifact,
        }),
        accepted: listed(record.accepted.keys().take(max_files).cloned()),
    }
}

/// The files of a task's result: those that really changed, and any more that its producer named.
pub fn files_of_result(cx: &Context, task: &Task) -> Result<Vec<ProjectPath>> {
    let Some(candidate) = &task.progress.candidate else {
        return Ok(vec![]);
    };
    let record = cx.tx.task_changes(task.id)?;
    let mut files: Vec<_> = candidate
        .files
        .iter()
        .map(|file| file.path.clone())
        .collect();
    let unnamed = record
        .net
        .paths()
        .chain(record.in_main_tree.paths())
        .filter(|path| !files.contains(path));
    let unnamed: std::collections::BTreeSet<_> = unnamed.cloned().collect();
    files.extend(unnamed);
    Ok(files)
}
