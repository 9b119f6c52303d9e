//! The person's verdict on a result. It passes the same gates and checks as an agent's.

use serde_json::json;

use super::seen;
use crate::domain::text::{clip, some_of};
use crate::domain::{EventKind, Result, StandingApproval, State, Step, TaskId};
use crate::engine::{Abort, Context};
use crate::features::evidence::review::Review;
use crate::features::tasks::notices::tell_supervisors;
use crate::features::tasks::views::TaskState;

const MAX_QUOTED_BYTES: usize = 500;

/// Runs the result's checks, and commits it.
pub fn approve(
    cx: &Context,
    id: TaskId,
    notes: Option<&str>,
    accept: &[String],
    seen: Option<crate::domain::Digest>,
) -> Result<TaskState, Abort> {
    let mut review = Review::of(cx, id)?;
    let notes = notes.unwrap_or("Approved by the user.");
    if review.task.state() == State::Committed {
        return Ok((&review.task).into());
    }
    let notice = if review.is_out_of_reach()? {
        leave_standing(cx, &mut review, notes, accept)?;
        format!("The user approved {id}. Call result_verify for it, with commit:true.")
    } else {
        review.approve(notes, true, Some(accept), &|task| {
            seen::require(cx, seen, id, seen::of_task(cx, task)?)
        })?;
        let ready = some_of(review.unlocked()?.iter().map(|it| it.task.task_id));
        let next = if ready.is_empty() {
            String::new()
        } else {
            format!(" Now ready: {ready}.")
        };
        match review.task.state() {
            State::Committed => format!("The user approved {id}, which is committed.{next}"),
            state => format!(
                "The user approved {id}, but it conflicts with landed work, and is {state}."
            ),
        }
    };
    tell_supervisors(cx, &review.mission, &review.task, &notice)?;
    Ok((&review.task).into())
}

/// The checks can run only where the files are, so the approval waits for an agent there to carry it out.
fn leave_standing(cx: &Context, review: &mut Review, notes: &str, accept: &[String]) -> Result<()> {
    review.begin()?;
    review.accept(Some(accept))?;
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

pub fn reject(cx: &Context, id: TaskId, reason: &str) -> Result<TaskState, Abort> {
    let mut review = Review::of(cx, id)?;
    let version = review.task.version;
    review.reject(Step::Verify, reason)?;
    let task = &review.task;
    // A repeat changes nothing, and is no news.
    if task.version != version {
        let notice = format!(
            "The user rejected {}, which is now {}: {}",
            task.id,
            task.state(),
            clip(reason, MAX_QUOTED_BYTES)
        );
        tell_supervisors(cx, &review.mission, task, &notice)?;
    }
    Ok(task.into())
}
