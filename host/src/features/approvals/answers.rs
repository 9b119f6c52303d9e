//! The person's answer to a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::text::clip;
use crate::domain::{
    Approval, ApprovalId, ApprovalState, Code, EventKind, ExactCommand, Result, State, Task,
};
use crate::engine::Context;
use crate::features::gates::pending_requests;
use crate::features::tasks::{lifecycle, notices};

const MAX_QUOTED_BYTES: usize = 1_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub approval_id: ApprovalId,
    pub state: ApprovalState,
    pub action: String,
    /// What `--always` remembers of it.
    pub exact: Option<ExactCommand>,
}

/// The person may change their answer until the request has been let through.
pub fn decide(
    cx: &Context,
    id: ApprovalId,
    state: ApprovalState,
    is_for_task: bool,
    notes: Option<&str>,
) -> Result<Decided> {
    const LIST: &str = "`hcx inbox` lists what waits for you.";
    let Some(mut approval) = cx.tx.approval(id)? else {
        return Code::NotFound.refuse(format!("This project has no request {id}."), LIST);
    };
    if approval.state == ApprovalState::Used {
        return Code::InvalidState.refuse(
            format!("{id} was approved, and the call has been made."),
            LIST,
        );
    }
    if approval.updated_at < Approval::oldest_kept(cx.now) {
        return Code::InvalidState
            .refuse(format!("{id} has expired."), "The agent must ask again.");
    }
    if approval.state == ApprovalState::Withdrawn || pending_requests::is_moot(cx, &approval)? {
        return Code::InvalidState.refuse(
            format!("The work that {id} was about has ended or changed."),
            LIST,
        );
    }
    let notes = notes.map(String::from);
    let is_repeat =
        approval.state == state && approval.is_for_task == is_for_task && approval.notes == notes;
    if !is_repeat {
        approval = Approval {
            state,
            is_for_task,
            notes,
            updated_at: cx.now,
            ..approval
        };
        cx.tx.save_approval(&approval)?;
        let kind = if state == ApprovalState::Approved {
            EventKind::ApprovalGranted
        } else {
            EventKind::ApprovalRejected
        };
        let data = json!({ "approval": id, "text": approval.action, "request": approval.request, "for_task": is_for_task.then_some(true), "notes": approval.notes });
        cx.log(approval.subject(), kind, data)?;
        pass_on(cx, &approval)?;
    }
    Ok(Decided {
        approval_id: id,
        state,
        action: approval.action,
        exact: approval.exact,
    })
}

/// Tells whoever can act on the answer. The asker may have ended its turn, or been replaced.
fn pass_on(cx: &Context, approval: &Approval) -> Result<()> {
    let Approval { id, action, .. } = approval;
    let notes = clip(
        approval.notes.as_deref().unwrap_or_default(),
        MAX_QUOTED_BYTES,
    );
    let answer = match approval.state {
        ApprovalState::Approved => {
            format!("The user approved {id}, to {action}. Repeat that exact call. {notes}")
        }
        _ => format!("The user rejected {id}, to {action}: {notes}"),
    };
    let answer = answer.trim_end();

    if let Some(mut task) = approval
        .task
        .map(|id| cx.tx.task(id))
        .transpose()?
        .filter(|_| approval.is_about_result)
    {
        if let Some(candidate) = &mut task.progress.candidate {
            candidate.denial = None;
        }
        cx.tx.save_task(&task)?;
        notices::tell_supervisors(cx, &cx.tx.mission(task.mission)?, &task, answer)?;
    }
    let mut asker = cx.tx.agent(&approval.asker)?;
    let own = asker.task().map(|id| cx.tx.task(id)).transpose()?;
    let has_stopped = |task: &Task| {
        matches!(task.state(), State::Blocked | State::Ready) && task.open_question().is_none()
    };
    if let Some(task) = own.filter(has_stopped) {
        return resume(cx, task, approval, answer);
    }
    if asker.id.thread().is_some()
        && !asker
            .hook_state
            .notices
            .iter()
            .any(|notice| notice == answer)
    {
        asker.hook_state.notices.push(answer.into());
        cx.tx.save_agent(&asker)?;
    }
    Ok(())
}

/// Stores the request and its answer on the task, as a question is, so that they reach whoever works on it next.
fn resume(cx: &Context, mut task: Task, approval: &Approval, answer: &str) -> Result<()> {
    let wake_tool = cx.conventions().wake_tool;
    task.progress
        .questions
        .ask(format!("May I {}?", approval.action));
    lifecycle::answer(cx, &mut task, answer.into())?;
    let id = task.id;
    let step = match task.worker() {
        Some(_) => format!("Wake {id}'s agent with {wake_tool}."),
        None => format!("Spawn {id}."),
    };
    notices::tell_supervisors(
        cx,
        &cx.tx.mission(task.mission)?,
        &task,
        &format!("{step} The user has answered its request."),
    )
}
