//! Reading a task, and the small steps in its life.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::views::{self, TaskDetails, TaskHead, TaskOutlook, TaskState};
use super::{authority, lifecycle};
use crate::domain::{Action, Result, State, TaskId, Text};
use crate::engine::reply::Paged;
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::views::MAX_FILES_IN_A_BRIEF;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    task_id: TaskId,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    task: TaskHead,
    #[serde(flatten)]
    brief: TaskDetails,
}

impl Operation for Get {
    const NAME: &str = "task_get";
    const ABOUT: &str =
        "Read a task, its result and evidence. If truncated, offset:0 reads it whole, in pieces.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Paged<Detail>;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let task = cx.tx.task(self.task_id)?;
        let max_files = if self.offset.is_some() {
            usize::MAX
        } else {
            MAX_FILES_IN_A_BRIEF
        };
        Ok(Paged::new(
            Detail {
                task: views::head(cx, &task)?,
                brief: views::details_up_to(cx, &task, max_files)?,
            },
            self.offset,
        )?)
    }
}

/// Declares an operation that takes a `task_id`, and with `{ reason }` also a `reason`.
macro_rules! task_step {
    ($name:ident $({ $reason:ident })?, $tool:literal, $about:literal, $reply:ty, $apply:path) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            task_id: TaskId,
            $($reason: Text,)?
        }

        impl Operation for $name {
            const NAME: &str = $tool;
            const ABOUT: &str = $about;
            const KIND: OperationKind = OperationKind::GovernedWrite;
            const CALLERS: Callers = Callers::Anyone;
            type Reply = $reply;

            fn apply(&self, cx: &Context) -> Result<$reply, Abort> {
                $apply(cx, self.task_id $(, self.$reason.0.clone())?)
            }
        }
    };
}

task_step!(
    Start,
    "task_start",
    "Start a claimed task, or resume a blocked one.",
    TaskState,
    start
);
task_step!(
    Heartbeat,
    "task_heartbeat",
    "Renew your lease. Needed only with hooks off.",
    TaskState,
    heartbeat
);
task_step!(
    Block { reason },
    "task_block",
    "Keep your task while you wait for an answer from your parent or the user.",
    TaskState,
    block
);
task_step!(
    Release { reason },
    "task_release",
    "Give your task back, or take a child's from a dead holder.",
    TaskOutlook,
    release
);
task_step!(
    Fail { reason },
    "task_fail",
    "End a task that cannot be done.",
    TaskState,
    fail
);
task_step!(
    Cancel { reason },
    "task_cancel",
    "Cancel a task below you, and its children.",
    TaskState,
    cancel
);

fn start(cx: &Context, id: TaskId) -> Result<TaskState, Abort> {
    let mut task = cx.tx.task(id)?;
    task.require_holder(&cx.caller.id)?;
    // A running task is already started, and the holder of a checked one is its reviewer, who has
    // nothing to start.
    if !matches!(task.state(), State::Running | State::Checked) {
        cx.require_version(id, task.version)?;
        lifecycle::advance(cx, &mut task, Action::Start)?;
    }
    Ok((&task).into())
}

fn heartbeat(cx: &Context, id: TaskId) -> Result<TaskState, Abort> {
    let task = cx.tx.task(id)?;
    task.require_holder(&cx.caller.id)?;
    cx.require_version(id, task.version)?;
    let mut accounts = cx.tx.account_chain(task.mission, Some(id))?;
    accounts.heartbeat(&cx.caller.id, cx.now);
    cx.tx.save_accounts(&accounts)?;
    Ok((&task).into())
}

fn block(cx: &Context, id: TaskId, reason: String) -> Result<TaskState, Abort> {
    let mut task = cx.tx.task(id)?;
    task.require_holder(&cx.caller.id)?;
    if task.state() != State::Blocked || task.open_question() != Some(&reason) {
        cx.require_version(id, task.version)?;
        lifecycle::advance(cx, &mut task, Action::Ask(reason))?;
    }
    Ok((&task).into())
}

fn release(cx: &Context, id: TaskId, reason: String) -> Result<TaskOutlook, Abort> {
    let (mut task, mission) = authority::task_and_mission(cx, id)?;
    cx.require_version(id, task.version)?;
    let takes_it_away =
        task.holder() != Some(&cx.caller.id) && authority::supervises(cx, &mission, &task)?;
    lifecycle::advance_observed(
        cx,
        &mut task,
        if takes_it_away {
            Action::Revoke(reason)
        } else {
            Action::Release(reason)
        },
    )?;
    Ok(views::outlook(cx, &task)?)
}

fn fail(cx: &Context, id: TaskId, reason: String) -> Result<TaskState, Abort> {
    let (mut task, mission) = authority::task_and_mission(cx, id)?;
    if task.worker() != Some(&cx.caller.id) && !authority::supervises(cx, &mission, &task)? {
        task.require_holder(&cx.caller.id)?;
        authority::require_supervisor(cx, &mission, &task, "fail")?;
    }
    cx.require_version(id, task.version)?;
    lifecycle::advance_observed(cx, &mut task, Action::Fail(reason))?;
    Ok((&task).into())
}

fn cancel(cx: &Context, id: TaskId, reason: String) -> Result<TaskState, Abort> {
    let (mut task, mission) = authority::task_and_mission(cx, id)?;
    authority::require_supervisor(cx, &mission, &task, "cancel")?;
    if task.state() != State::Cancelled {
        cx.require_version(id, task.version)?;
        lifecycle::advance_observed(cx, &mut task, Action::Cancel(reason))?;
    }
    Ok((&task).into())
}
