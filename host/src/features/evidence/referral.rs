//! Remembers that a policy would not let a result pass, so that nobody is told to repeat the denied call.

use crate::domain::{ApprovalState, Code, Denial, Error, Mission, Result, Task};
use crate::engine::{CommitMode, Context};
use crate::features::tasks::authority;

/// Whether the agents can get past a denial by themselves: by having another agent judge, by accepting a file that
/// lies outside the task's `writes`, or by rejecting a result that a rule or the person forbids.
/// Nothing is known of a team's own policy, so its denial goes to the person.
fn is_for_agents(cx: &Context, refusal: &Error) -> Result<bool> {
    if let Some(id) = refusal.approval.as_ref().and_then(|id| id.parse().ok()) {
        return Ok(cx
            .tx
            .approval(id)?
            .is_some_and(|it| it.state == ApprovalState::Rejected));
    }
    let is_by_rules = |name| {
        cx.settings
            .policies
            .iter()
            .any(|spec| spec.is_rules() && spec.name == name)
    };
    Ok(match refusal.policy.as_deref() {
        Some("reviewer") => true,
        Some("writes") => refusal.rule.as_deref() != Some("protected"),
        name => name.is_some_and(is_by_rules),
    })
}

/// Records a refusal on the task's result, if it is a policy's and the caller is one of that result's judges.
pub fn note(cx: &Context, mission: &Mission, task: &mut Task, refusal: &Error) -> Result<()> {
    let is_its_judge =
        task.reviewer() == Some(&cx.caller.id) || authority::supervises(cx, mission, task)?;
    if refusal.code != Code::PolicyDenied || !is_its_judge {
        return Ok(());
    }
    // The caller's copy may hold changes that belong to the refused step.
    *task = cx.tx.task(task.id)?;
    // The person must go on seeing why the result came to them.
    if cx.is_operator() && task.awaits_operator() {
        return Ok(());
    }
    if let Some(candidate) = &mut task.progress.candidate {
        candidate.approval = None;
        candidate.denial = Some(Denial {
            message: refusal.message.clone(),
            needs_operator: cx.is_operator() || !is_for_agents(cx, refusal)?,
        });
        cx.tx.save_task(task)?;
        cx.set_commit_mode(CommitMode::Always);
    }
    Ok(())
}
