//! The operations that take a result from candidate to committed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::review::Review;
use crate::domain::{Action, CheckRun, Result, State, Step, TaskId};
use crate::engine::reply::listed;
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, Problems};
use crate::features::changes::worktrees::Moment;
use crate::features::tasks::views::{TaskOutlook, TaskState};
use crate::features::tasks::{authority, lifecycle, views};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    task_id: TaskId,
    approved: Option<bool>,
    notes: Option<String>,
    accept: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct CheckReply {
    #[serde(flatten)]
    task: TaskOutlook,
    checks: Vec<CheckRun>,
}

impl Operation for Check {
    const NAME: &str = "result_check";
    const ABOUT: &str = "Run a candidate's checks, and get the `spawn` for its reviewer. approved:false rejects it.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = CheckReply;

    fn apply(&self, cx: &Context) -> Result<CheckReply, Abort> {
        let mut review = Review::of(cx, self.task_id)?;
        if self.approved == Some(false) {
            review.reject(
                Step::Check,
                self.notes
                    .as_deref()
                    .unwrap_or("Rejected at the check gate."),
            )?;
        } else if review.task.state() != State::Committed {
            review.begin()?;
            review.observe(Moment::Now)?;
            review.accept(self.accept.as_deref())?;
            review.ask_to_pass(Step::Check)?;
            if review.task.state() != State::Candidate && !review.is_fresh()? {
                lifecycle::advance_unasked(cx, &mut review.task, Action::InvalidateEvidence)?;
            }
            if review.task.state() == State::Candidate {
                review.run_checks(self.notes.clone())?;
            }
            review.warn_of_its_files()?;
        }
        let checks = review
            .task
            .progress
            .evidence
            .clone()
            .unwrap_or_default()
            .checks;
        Ok(CheckReply {
            task: views::outlook(cx, &review.task)?,
            checks,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    task_id: TaskId,
    approved: bool,
    notes: Option<String>,
    commit: Option<bool>,
    accept: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Verdict {
    #[serde(flatten)]
    task: TaskOutlook,
    committed: bool,
    ready: Option<Vec<TaskOutlook>>,
}

impl Operation for Verify {
    const NAME: &str = "result_verify";
    const ABOUT: &str = "Judge a result that you did not produce. Approval runs its checks, and with commit:true commits it. \
        Rejection sends it back with your notes.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Verdict;

    fn check_arguments(
        _: &Call,
        arguments: &mut Value,
        problems: &mut Problems,
    ) -> Result<(), Abort> {
        let notes = &arguments["notes"];
        let is_blank = notes.is_null() || notes.as_str().is_some_and(|it| it.trim().is_empty());
        if arguments["approved"] == false && is_blank {
            problems.add("notes", "a rejection must say what to change", None);
        }
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Verdict, Abort> {
        let mut review = Review::of(cx, self.task_id)?;
        let notes = self.notes.as_deref().filter(|it| !it.trim().is_empty());
        let notes = notes.unwrap_or("Approved.");
        if self.approved {
            review.approve(
                notes,
                self.commit == Some(true),
                self.accept.as_deref(),
                &|_| Ok(()),
            )?;
        } else {
            review.reject(Step::Verify, notes)?;
        }
        let committed = review.task.state() == State::Committed;
        Ok(Verdict {
            task: views::outlook(cx, &review.task)?,
            committed,
            ready: listed(review.unlocked()?),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    task_id: TaskId,
}

#[derive(Serialize, JsonSchema)]
pub struct Committed {
    #[serde(flatten)]
    task: TaskState,
    ready: Vec<TaskOutlook>,
}

impl Operation for Commit {
    const NAME: &str = "task_commit";
    const ABOUT: &str =
        "Commit a verified task below you. Returns the tasks that this makes ready.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Committed;

    fn apply(&self, cx: &Context) -> Result<Committed, Abort> {
        let mut review = Review::of(cx, self.task_id)?;
        authority::require_supervisor(cx, &review.mission, &review.task, "commit")?;
        if review.task.state() != State::Committed {
            if review.task.state() != State::Verified {
                return Err(review.task.wrong_state().into());
            }
            review.begin()?;
            review.observe(Moment::Now)?;
            review.require_fresh()?;
            review.commit()?;
        }
        Ok(Committed {
            task: (&review.task).into(),
            ready: review.unlocked()?,
        })
    }
}
