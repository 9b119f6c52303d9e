//! The life of an isolated task's private copy: it is made when the task is ready, merged as it is committed, and then removed.

use super::worktrees::{self, Moment};
use crate::domain::{COPIES_FOLDER, Code, Mission, Result, Task, TreeRecord, Workplace};
use crate::engine::{Abort, Context};
use crate::protocol::queries::{Conflicts, Land, MakeCopy, Merging, UpdateCopy};
use crate::protocol::{Body, ClientEffect};

/// How long a hook waits for a copy's set-up.
const HOOK_WAIT_SECONDS: u8 = 2;

/// Gives a new task a workspace of its own, which stands for the one that it would have had.
pub fn assign(cx: &Context, mission: &Mission, task: &mut Task) -> Result<()> {
    let Some(own) = worktrees::callers_workplace(cx) else {
        return Code::InvalidArgument.refuse(
            "isolate needs a current hcx on your machine.",
            "Leave isolate out.",
        );
    };
    // Another scope or ledger may have a task with the same id.
    let name = format!(
        "{}-{}",
        task.id,
        &crate::domain::Digest::of(format!(
            "{} {:?}",
            mission.request, mission.account.started_at
        ))
        .to_string()[..6]
    );
    let copy = Workplace {
        root: own.root.join(COPIES_FOLDER).join(name),
        ..own.clone()
    };
    task.merges_into = Some(task.workspace.replace(copy).unwrap_or(own.clone()));
    if task.writes.is_empty() && task.write_patterns.is_empty() {
        task.writes.push(crate::domain::ProjectPath::root());
    }
    Ok(())
}

/// Makes the task's copy, if it is to have one and has none yet.
pub fn ensure(cx: &Context, mission: &Mission, task: &Task) -> Result<(), Abort> {
    let (Some(original), Some(copy)) = (task.merges_into.clone(), &task.workspace) else {
        return Ok(());
    };
    if cx.tx.tree(mission.id, copy)?.is_some() {
        return Ok(());
    }
    worktrees::begin(cx, mission, &original)?;
    let wait_seconds = if matches!(cx.request.body, Body::Hook(_)) {
        HOOK_WAIT_SECONDS
    } else {
        cx.settings.check_wait_seconds
    };
    cx.need(MakeCopy {
        original,
        copy: copy.clone(),
        wait_seconds,
    })??;
    Ok(cx.tx.save_tree(&TreeRecord {
        is_copy: true,
        ..worktrees::begin(cx, mission, copy)?
    })?)
}

/// None unless the task has changes in a copy of its own that have not landed.
fn merging(cx: &Context, task: &Task) -> Result<Option<Merging>> {
    let (Some(original), Some(copy)) = (&task.merges_into, &task.workspace) else {
        return Ok(None);
    };
    let trees = cx
        .tx
        .tree(task.mission, original)?
        .zip(cx.tx.tree(task.mission, copy)?);
    let has_landed = cx.tx.task_changes(task.id)?.workplace() == Some(original);
    match trees.filter(|_| !has_landed) {
        Some((_, copy)) if !worktrees::can_reach(cx, &copy) => Err(Workplace::elsewhere()),
        trees => Ok(trees.map(|(original, copy)| Merging {
            task: task.id,
            original: original.series,
            copy: copy.series,
        })),
    }
}

fn observe(cx: &Context, task: &Task, workplace: &Workplace, moment: Moment) -> Result<(), Abort> {
    let Some(mut tree) = cx.tx.tree(task.mission, workplace)? else {
        return Ok(());
    };
    worktrees::observe(cx, &mut tree, moment)?.map_or(Ok(()), |failure| Err(failure.into()))
}

/// Brings the copy up to date with the tree that it is to land in. Returns the conflicts, if there are any.
pub fn update(cx: &Context, task: &Task) -> Result<Option<Conflicts>, Abort> {
    // A landing whose process was killed before the ledger heard of it is found here.
    task.merges_into
        .iter()
        .try_for_each(|original| observe(cx, task, original, Moment::Now))?;
    let Some(merging) = merging(cx, task)? else {
        return Ok(None);
    };
    let conflicts = cx.need(UpdateCopy(merging.clone()))?;
    observe(cx, task, &merging.copy.workplace, Moment::AfterRevert)?;
    Ok(Some(conflicts).filter(|it| !it.files.is_empty()))
}

/// It must follow [`update`].
pub fn land(cx: &Context, task: &mut Task) -> Result<(), Abort> {
    if let Some(merging) = merging(cx, task)? {
        let original = merging.original.workplace.clone();
        let is_checked = task
            .progress
            .evidence
            .as_ref()
            .is_some_and(|evidence| !evidence.checks.is_empty());
        let record = cx.tx.task_changes(task.id)?;
        if !cx.need(Land {
            merging,
            changes: record.net,
            is_checked,
            accepted: record.accepted.into_keys().collect(),
        })?? {
            return Code::StaleEvidence.refuse(
                format!("Other changes came in while {} was being merged.", task.id),
                "Repeat this call.",
            );
        }
        observe(cx, task, &original, Moment::AfterRevert)?;
    }
    if let (Some(original), Some(candidate)) = (&task.merges_into, &mut task.progress.candidate) {
        candidate.workplace = Some(original.clone());
    }
    Ok(())
}

/// It must follow a snapshot of the copy, which is then all that is left of it.
pub fn remove_if_ended(cx: &Context, task: &Task) -> Result<()> {
    if let Some(copy) = task
        .workspace
        .as_ref()
        .filter(|_| task.merges_into.is_some() && !task.state().is_live())
        && let Some(tree) = cx
            .tx
            .tree(task.mission, copy)?
            .filter(|tree| worktrees::can_reach(cx, tree))
    {
        cx.afterwards(ClientEffect::RemoveCopy {
            copy: tree.series.workplace,
        });
    }
    Ok(())
}
