//! Marks the moments in a task's life at which its worktree is recorded.

use super::worktrees::Moment;
use super::{distribute, worktrees};
use crate::domain::{
    Attempt, ChangeSet, Error, Mission, Phase, Presence, Result, State, Task, TaskId, TreeRecord,
};
use crate::engine::{Abort, Context};
use crate::protocol::queries::FindMissing;

/// Records the worktree as the caller is about to take the task, and opens an attempt there.
pub fn start(cx: &Context, mission: &Mission, task: &Task) -> Result<(), Abort> {
    let Some(own) = worktrees::callers_workplace(cx) else {
        return Ok(());
    };
    super::copies::ensure(cx, mission, task)?;
    let mut trees = vec![worktrees::begin(cx, mission, own)?];
    if let Some(workspace) = task
        .workspace
        .as_ref()
        .filter(|workspace| *workspace != own)
    {
        trees.extend(cx.tx.tree(mission.id, workspace)?);
    }
    trees.retain(|tree| worktrees::can_reach(cx, tree));
    let workplace = task.workspace.as_ref().unwrap_or(own);
    for mut tree in trees {
        let failure = worktrees::observe(cx, &mut tree, Moment::Now)?;

        tree.present.insert(
            task.id,
            Presence {
                phase: Phase::Running,
                began_unseen: failure.is_some(),
            },
        );
        cx.tx.save_tree(&tree)?;
        if tree.series.workplace == *workplace {
            open_attempt(cx, task, &tree)?;
        }
    }
    Ok(())
}

fn open_attempt(cx: &Context, task: &Task, tree: &TreeRecord) -> Result<()> {
    let mut record = cx.tx.task_changes(task.id)?;
    let workplace = tree.series.workplace.clone();
    // A lease that was revoked spent no attempt, so its successor carries on with the same one.
    let carries_on = record.attempts.last().is_some_and(|last| {
        last.number == task.attempt() && last.workplace == workplace && last.late.is_empty()
    });
    if !carries_on {
        record.attempts.push(Attempt {
            number: task.attempt(),
            workplace,
            changes: ChangeSet::default(),
            late: ChangeSet::default(),
            diff: None,
        });
    }
    record.recompute_net(tree);
    cx.tx.save_task_changes(task.id, &record)
}

fn trees_of(cx: &Context, task: &Task) -> Result<Vec<TreeRecord>> {
    let mut trees = cx.tx.trees(task.mission)?;
    trees.retain(|tree| tree.present.contains_key(&task.id));
    Ok(trees)
}

/// Brings the task's changes up to date. Returns the failure, if a snapshot could not be taken.
pub fn observe(cx: &Context, task: &Task, moment: Moment) -> Result<Option<Error>, Abort> {
    let mut failure = None;
    for mut tree in trees_of(cx, task)? {
        failure = failure.or(worktrees::observe(cx, &mut tree, moment)?);
    }
    Ok(failure)
}

/// Notes the state that a task has just moved to. It must follow [`observe`], in the same transaction, and is given what
/// that returned. Without a snapshot the task stays listed as it was, so that its edits still reach it.
pub fn settle(cx: &Context, task: &Task, failure: Option<&Error>) -> Result<()> {
    for mut tree in trees_of(cx, task)? {
        if failure.is_none() && worktrees::can_reach(cx, &tree) {
            distribute::update_phases(cx, &mut tree)?;
            cx.tx.save_tree(&tree)?;
        }
    }
    if failure.is_none() {
        super::copies::remove_if_ended(cx, task)?;
    }
    Ok(())
}

/// The record of the worktree in which the task's latest attempt was made, if snapshots cover that.
pub fn tree_of(cx: &Context, task: &Task) -> Result<Option<TreeRecord>> {
    let record = cx.tx.task_changes(task.id)?;
    let tree = record
        .workplace()
        .map(|workplace| cx.tx.tree(task.mission, workplace))
        .transpose()?;
    Ok(tree.flatten().filter(TreeRecord::has_snapshots))
}

/// For a task with a workspace, the record of the worktree that its worker was started in.
pub fn main_tree_of(cx: &Context, task: &Task) -> Result<Option<TreeRecord>> {
    let Some(workspace) = &task.workspace else {
        return Ok(None);
    };
    Ok(trees_of(cx, task)?
        .into_iter()
        .find(|tree| tree.series.workplace != *workspace))
}

/// The workers on other branches of the task tree that are editing the worktree of this task's result, or that have
/// edited it since that result's latest check began.
pub fn others_at_work(
    cx: &Context,
    task: &Task,
    check_started_at: Option<u32>,
) -> Result<Vec<TaskId>> {
    let Some(tree) = tree_of(cx, task)? else {
        return Ok(vec![]);
    };
    let ancestors = cx.tx.ancestors(task)?;
    let mut others = Vec::new();
    for (&id, presence) in &tree.present {
        let record = cx.tx.task_changes(id)?;
        let was_running = presence.phase == Phase::Running
            || check_started_at.is_some_and(|start| record.worked_at > start);
        let is_related = id == task.id || ancestors.iter().any(|ancestor| ancestor.id == id);
        if was_running && !is_related && record.workplace() == Some(&tree.series.workplace) {
            others.push(id);
        }
    }
    Ok(others)
}

/// Has the client look into the files that have changed since these tasks submitted them, and notes those that have lost
/// the task's change. It must follow a snapshot.
pub fn find_overwritten(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<(), Abort> {
    let (mut places, mut changes) = (Vec::new(), Vec::new());
    for task in tasks
        .iter()
        .filter(|task| task.state() == State::Committed || task.state().awaits_review())
    {
        let record = cx.tx.task_changes(task.id)?;
        for (path, change) in record
            .submitted
            .iter()
            .filter(|_| record.workplace() == Some(&tree.series.workplace))
        {
            if let Some(now) = tree.changes.get(path).and_then(|whole| whole.after.clone())
                && change.after.as_ref() != Some(&now)
            {
                places.push((task.id, path.clone(), now.clone()));
                changes.push((change.clone(), now));
            }
        }
    }
    if changes.is_empty() || tree.failure.is_some() || !worktrees::can_reach(cx, tree) {
        return Ok(());
    }
    let are_missing = cx.need(FindMissing {
        series: tree.series.clone(),
        changes,
    })?;
    for ((task, path, version), _) in places
        .into_iter()
        .zip(are_missing)
        .filter(|&(_, is_missing)| is_missing)
    {
        let mut record = cx.tx.task_changes(task)?;
        record.overwritten.insert(path, version);
        cx.tx.save_task_changes(task, &record)?;
    }
    Ok(())
}

pub fn find_overwritten_of(cx: &Context, task: &Task) -> Result<(), Abort> {
    tree_of(cx, task)?.map_or(Ok(()), |tree| {
        find_overwritten(cx, &tree, std::slice::from_ref(task))
    })
}
