//! Moves a task to its next state, logs the event, and updates the children and dependants that
//! this affects.

use serde_json::json;

use crate::domain::{Action, AgentId, Result, State, Task, TaskId};
use crate::engine::{Abort, Context};
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, diffs};

/// Applies an action that the caller asked for. The audit log names the caller.
pub fn advance(cx: &Context, task: &mut Task, action: Action) -> Result<()> {
    advance_as(cx, Some(&cx.caller.id), task, action)
}

/// Like [`advance`], for an action that ends a worker's or a reviewer's part. The worktree is recorded first, so that
/// the task answers for every edit until now, and for none after.
pub fn advance_observed(cx: &Context, task: &mut Task, action: Action) -> Result<(), Abort> {
    let failure = attempts::observe(cx, task, Moment::Now)?;
    advance(cx, task, action)?;
    // No submission will come to store its diff.
    if let Some(tree) = attempts::tree_of(cx, task)?.filter(|_| !task.state().is_live()) {
        diffs::update_tasks(cx, &tree, std::slice::from_ref(task))?;
    }
    Ok(attempts::settle(cx, task, failure.as_ref())?)
}

/// Applies an action that hcx decided on, such as ending a lease. The audit log names no actor.
pub fn advance_unasked(cx: &Context, task: &mut Task, action: Action) -> Result<()> {
    advance_as(cx, None, task, action)
}

/// Stores the person's answer on the task. Its worker, if it has one, is given the answer at its next hook.
pub fn answer(cx: &Context, task: &mut Task, text: String) -> Result<()> {
    advance(cx, task, Action::Answer(text))?;
    let Some(worker) = task.worker() else {
        return Ok(());
    };
    let mut worker = cx.tx.agent(worker)?;
    worker.hook_state.has_answer = true;
    cx.tx.save_agent(&worker)
}

fn advance_as(
    cx: &Context,
    actor: Option<&AgentId>,
    task: &mut Task,
    action: Action,
) -> Result<()> {
    let (kind, text) = action.event();
    let text = text.map(String::from);
    let attempt = task.attempt();
    task.step(actor.unwrap_or(&cx.caller.id), action, cx.now)?;
    cx.tx.save_task(task)?;
    cx.log_as(
        actor,
        &*task,
        kind,
        json!({ "state": task.state(), "attempt": attempt, "text": text }),
    )?;
    match task.state() {
        State::Committed => cx
            .tx
            .dependants(task.id)?
            .iter_mut()
            .try_for_each(|dependant| unlock(cx, dependant)),
        State::Failed | State::Cancelled | State::Superseded => {
            let reason = format!("{} is {}.", task.id, task.state());
            let mut children = cx.tx.live_children(task.mission, Some(task.id))?;
            children
                .iter_mut()
                .try_for_each(|child| advance_unasked(cx, child, Action::Cancel(reason.clone())))
        }
        _ => Ok(()),
    }
}

/// The task's dependencies that are not committed yet.
pub fn awaited_by(cx: &Context, task: &Task) -> Result<Vec<Task>> {
    let mut awaited = task
        .depends_on
        .iter()
        .map(|&id| cx.tx.task(id))
        .collect::<Result<Vec<_>>>()?;
    awaited.retain(|dependency| dependency.state() != State::Committed);
    Ok(awaited)
}

/// Makes a pending task ready if it waits for nothing.
pub fn unlock(cx: &Context, task: &mut Task) -> Result<()> {
    if task.state() == State::Pending && awaited_by(cx, task)?.is_empty() {
        advance_unasked(cx, task, Action::Unlock)?;
    }
    Ok(())
}

/// Refuses dependencies that would make tasks wait for each other. A parent counts as waiting for
/// its children.
pub fn require_no_cycle(
    cx: &Context,
    starts: impl IntoIterator<Item = TaskId>,
    name: impl Fn(&Task) -> String,
) -> Result<()> {
    let cycle = crate::domain::tasks::graph::find_cycle(starts, |id| {
        let task = cx.tx.task(id)?;
        if !task.state().is_live() {
            return Ok(vec![]);
        }
        let children = cx.tx.live_children(task.mission, Some(id))?;
        Ok(children
            .iter()
            .map(|child| child.id)
            .chain(task.depends_on)
            .collect())
    })?;
    let Some(cycle) = cycle else { return Ok(()) };
    let names = cycle
        .into_iter()
        .map(|id| Ok(name(&cx.tx.task(id)?)))
        .collect::<Result<Vec<_>>>()?;
    crate::domain::Code::InvalidArgument.refuse(
        format!(
            "These tasks would wait for each other in a cycle: {}.",
            names.join(" → ")
        ),
        "Remove a dependency. A parent always waits for its children.",
    )
}
