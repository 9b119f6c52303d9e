//! The requests that still need an answer.

use crate::domain::{Approval, HookEvent, Result};
use crate::engine::Context;

/// Oldest first.
pub fn all(cx: &Context) -> Result<Vec<Approval>> {
    let mut waiting = Vec::new();
    for approval in cx.tx.pending_approvals(cx.now)? {
        if !is_moot(cx, &approval)? {
            waiting.push(approval);
        }
    }
    Ok(waiting)
}

/// Those that the caller has made, or has waited for, in this turn.
pub fn of_caller(cx: &Context, event: &HookEvent) -> Result<Vec<Approval>> {
    let turn = event.turn.as_deref().unwrap_or_default();
    let mut own = all(cx)?;
    own.retain(|it| {
        it.asker == cx.caller.id && it.waited_in.as_ref().is_none_or(|earlier| earlier == turn)
    });
    Ok(own)
}

/// Whether the work that the request belongs to has ended without it.
pub fn is_moot(cx: &Context, approval: &Approval) -> Result<bool> {
    if let Some(id) = approval.task {
        let state = cx.tx.task(id)?.state();
        return Ok(if approval.is_about_result {
            !state.awaits_review()
        } else {
            !state.is_live()
        });
    }
    let mission = approval.mission.map(|id| cx.tx.mission(id)).transpose()?;
    Ok(mission.is_some_and(|it| !it.is_open()))
}
