//! Replaces a task with another, which inherits its dependants, checks and risk.

use schemars::JsonSchema;
use serde::Deserialize;

use super::views::TaskState;
use super::{authority, lifecycle};
use crate::domain::{Action, Code, Result, State, Task, TaskId, Text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::attempts;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Supersede {
    task_id: TaskId,
    replacement_task_id: TaskId,
    reason: Text,
}

impl Operation for Supersede {
    const NAME: &str = "task_supersede";
    const ABOUT: &str = "Replace an uncommitted task. Its dependants, risk, checks and rejections move to the replacement.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        authority::require_supervisor(cx, &mission, &task, "supersede")?;
        let mut replacement = cx.tx.task(self.replacement_task_id)?;
        if task.progress.superseded_by == Some(replacement.id) {
            return Ok((&task).into());
        }
        mission.require_open()?;
        cx.require_version(task.id, task.version)?;
        require_fit(cx, &task, &replacement)?;
        authority::require_supervisor(cx, &mission, &replacement, "change")?;
        lifecycle::advance_observed(
            cx,
            &mut task,
            Action::Supersede(replacement.id, self.reason.0.clone()),
        )?;
        replacement.inherit(&task);
        cx.tx.save_task(&replacement)?;
        pass_on_changes(cx, &task, &replacement)?;
        let mut dependants = cx.tx.dependants(task.id)?;
        for dependant in &mut dependants {
            dependant
                .depends_on
                .retain(|&id| id != task.id && id != replacement.id);
            dependant
                .depends_on
                .extend((dependant.id != replacement.id).then_some(replacement.id));
            dependant.version += 1;
            cx.tx.save_dependencies(dependant)?;
        }
        lifecycle::require_no_cycle(cx, [replacement.id], |task| task.id.to_string())?;
        dependants
            .iter_mut()
            .try_for_each(|dependant| lifecycle::unlock(cx, dependant))?;
        Ok((&task).into())
    }
}

fn require_fit(cx: &Context, task: &Task, replacement: &Task) -> Result<()> {
    let is_under = |lower: &Task, upper: &Task| {
        Ok::<_, crate::domain::Error>(cx.tx.ancestors(lower)?.iter().any(|it| it.id == upper.id))
    };
    let hint = "Allocate a new task beside it, and name that one.";
    if replacement.id == task.id
        || replacement.mission != task.mission
        || is_under(task, replacement)?
        || is_under(replacement, task)?
    {
        let message = "A replacement is another task of the same mission, neither above nor below the one it replaces.";
        return Code::InvalidArgument.refuse(message, hint);
    }
    if matches!(
        replacement.state(),
        State::Failed | State::Cancelled | State::Superseded
    ) {
        return Code::InvalidState.refuse(
            format!("{} is {}.", replacement.id, replacement.state()),
            hint,
        );
    }
    // If older, finished work could replace a task, a failure would be hidden, and its dependants
    // would start.
    if replacement.state() == State::Committed && replacement.id < task.id && !cx.is_operator() {
        let message = format!(
            "{} was planned before {} and is done, so it did not take its place.",
            replacement.id, task.id
        );
        return Code::InvalidState.refuse(message, hint);
    }
    // A replacement that has already been checked will not pass that gate again. So it must have
    // passed it under rules at least as strict as those of the task that it replaces.
    let progress = &replacement.progress;
    let judged_by_producer = progress
        .checked
        .iter()
        .chain(&progress.verified)
        .any(|it| task.progress.producers.contains(&it.by));
    let was_easier = replacement.risk < task.risk
        || task
            .checks
            .iter()
            .any(|check| !replacement.checks.contains(check));
    if progress.checked.is_some() && (was_easier || judged_by_producer) {
        let message = format!(
            "{} was reviewed less strictly than {} needs.",
            replacement.id, task.id
        );
        return Code::InvalidState.refuse(message, hint);
    }
    Ok(())
}

/// What the replaced task left in the worktree is reviewed with its replacement, so that superseding hides no change.
fn pass_on_changes(cx: &Context, replaced: &Task, replacement: &Task) -> Result<()> {
    if !replacement.state().is_live() || replaced.workspace != replacement.workspace {
        return Ok(());
    }
    let mut record = cx.tx.task_changes(replacement.id)?;
    record.inherit(&cx.tx.task_changes(replaced.id)?);
    if let Some(tree) = attempts::tree_of(cx, replacement)? {
        record.recompute_net(&tree);
    }
    cx.tx.save_task_changes(replacement.id, &record)
}
