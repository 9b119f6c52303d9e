//! The person's verdict on a result. It passes the same gates and checks as an agent's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::text::{clip, some_of};
use crate::domain::{EventKind, Result, StandingApproval, State, Step, TaskId, Text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::evidence::judging::Review;
use crate::features::tasks::notices::tell_supervisors;
use crate::features::tasks::views::TaskState;

const MAX_QUOTED_BYTES: usize = 500;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    pub task_id: TaskId,
    pub notes: Option<Text>,
    /// Changed files to accept as they are, even protected ones.
    pub accept: Option<Vec<String>>,
}

impl Operation for Approve {
    const NAME: &str = "task_approve";
    const ABOUT: &str = "Run a result's checks, and commit it.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::OperatorWrites("approve a result this way");
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let mut review = Review::of(cx, self.task_id)?;
        let id = self.task_id;
        let notes = self
            .notes
            .as_ref()
            .map_or("Approved by the user.", |notes| &notes.0);
        if review.task.state() == State::Committed {
            return Ok((&review.task).into());
        }
        let notice = if review.is_out_of_reach()? {
            self.leave_standing(cx, &mut review, notes)?;
            format!("The user approved {id}. Call result_verify for it, with commit:true.")
        } else {
            review.approve(notes, true, self.accept.as_deref())?;
            let ready = some_of(review.unlocked()?.iter().map(|it| it.task.task_id));
            let next = if ready.is_empty() {
                String::new()
            } else {
                format!(" Now ready: {ready}.")
            };
            format!("The user approved {id}, which is committed.{next}")
        };
        tell_supervisors(cx, &review.mission, &review.task, &notice)?;
        Ok((&review.task).into())
    }
}

impl Approve {
    /// The checks can run only where the files are, so the approval waits for an agent there to carry it out.
    fn leave_standing(&self, cx: &Context, review: &mut Review, notes: &str) -> Result<()> {
        review.begin()?;
        review.accept(self.accept.as_deref())?;
        review.ask_to_pass(if review.task.state() == State::Verified {
            Step::Commit
        } else {
            Step::Verify
        })?;
        let task = &mut review.task;
        let changes = cx.tx.task_changes(task.id)?.net.digest();
        if let Some(candidate) = &mut task.progress.candidate {
            candidate.denial = None;
            candidate.approval = Some(StandingApproval {
                notes: notes.into(),
                changes,
            });
        }
        task.version += 1;
        cx.tx.save_task(task)?;
        cx.log(&*task, EventKind::ResultApproved, json!({ "text": notes }))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    pub task_id: TaskId,
    pub reason: Text,
}

impl Operation for Reject {
    const NAME: &str = "task_reject";
    const ABOUT: &str = "Send a result back, with the reason.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::OperatorWrites("reject a result this way");
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let mut review = Review::of(cx, self.task_id)?;
        let version = review.task.version;
        review.reject(Step::Verify, &self.reason.0)?;
        let task = &review.task;
        // A repeat changes nothing, and is no news.
        if task.version != version {
            let notice = format!(
                "The user rejected {}, which is now {}: {}",
                task.id,
                task.state(),
                clip(&self.reason.0, MAX_QUOTED_BYTES)
            );
            tell_supervisors(cx, &review.mission, task, &notice)?;
        }
        Ok(task.into())
    }
}
