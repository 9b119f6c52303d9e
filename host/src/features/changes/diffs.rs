//! Keeps the diffs of record, which are artifacts, up to date.

use std::collections::BTreeMap;

use super::worktrees;
use crate::domain::{ChangeSet, Diff, Result, Task, TreeRecord};
use crate::engine::{Abort, Context};
use crate::features::artifacts;
use crate::protocol::queries::MakeDiffs;

/// Stores the diffs that are out of date for these tasks, whose latest attempts were made in `tree`.
pub fn update_tasks(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<(), Abort> {
    let mut records = Vec::new();
    // A task's only attempt usually has the same changes as the task, and they then share one diff.
    let mut stale = BTreeMap::new();
    for task in tasks {
        let mut record = cx.tx.task_changes(task.id)?;
        if record.workplace() != Some(&tree.series.workplace) {
            continue;
        }
        for (changes, diff) in record.diffs_mut() {
            if !Diff::is_current(diff.as_ref(), &changes) {
                stale.insert(changes.digest().0, changes);
            }
        }
        records.push((task.id, record));
    }
    let made = make(cx, tree, stale.into_values().collect())?;
    if made.is_empty() {
        return Ok(());
    }
    for (task, mut record) in records {
        for (changes, diff) in record.diffs_mut() {
            let digest = changes.digest();
            if let Some(new) = made.iter().find(|new| new.of == digest) {
                *diff = Some(new.clone());
            }
        }
        cx.tx.save_task_changes(task, &record)?;
    }
    Ok(())
}

/// Stores the diff of all that the mission has changed in this worktree.
pub fn update_tree(cx: &Context, tree: &mut TreeRecord) -> Result<(), Abort> {
    let net = tree.net();
    if !Diff::is_current(tree.diff.as_ref(), &net)
        && let Some(diff) = make(cx, tree, vec![net])?.pop()
    {
        tree.diff = Some(diff);
        cx.tx.save_tree(tree)?;
    }
    Ok(())
}

/// Returns none if they cannot be made here. The list of changes stands without them.
fn make(cx: &Context, tree: &TreeRecord, sets: Vec<ChangeSet>) -> Result<Vec<Diff>, Abort> {
    if sets.is_empty() || !tree.has_snapshots() || !worktrees::can_reach(cx, tree) {
        return Ok(vec![]);
    }
    let made = cx
        .need(MakeDiffs {
            series: tree.series.clone(),
            sets,
        })?
        .unwrap_or_else(|failure| {
            cx.warn(format!("No diff was stored. {}", failure.message));
            vec![]
        });
    for (_, stored) in &made {
        artifacts::adopt(cx, *stored, Some("text/x-diff"))?;
    }
    Ok(made.into_iter().map(|(diff, _)| diff).collect())
}
