//! Makes a thread wait for the person's answer. Where a person is present it is held, and otherwise its task is blocked.

use crate::domain::{Action, Approval, HookKind, Result, State};
use crate::engine::Context;
use crate::features::gates::pending_requests;
use crate::features::limits::{holds, metering};
use crate::features::tasks::lifecycle;
use crate::protocol::HookCall;

/// The requests that the caller has made and not begun to wait for.
fn new_requests(cx: &Context, hook: &HookCall) -> Result<Vec<Approval>> {
    let mut own = pending_requests::of_caller(cx, &hook.event)?;
    own.retain(|it| it.waited_in.is_none());
    Ok(own)
}

/// A request that came from one of hcx's tools, and not from a hook, is first seen before the next model request.
pub fn has_news(cx: &Context, hook: &HookCall) -> Result<bool> {
    Ok(matches!(hook.event.kind, HookKind::BeforeRequest) && !new_requests(cx, hook)?.is_empty())
}

/// Returns the notice for the person, if the caller has something new to wait for.
pub fn begin_waiting(cx: &Context, hook: &HookCall) -> Result<Option<String>> {
    cx.store_rulings()?;
    let requests = new_requests(cx, hook)?;
    let Some(Approval { id, action, .. }) = requests.last() else {
        return Ok(None);
    };
    for request in requests.clone() {
        cx.tx.save_approval(&Approval {
            waited_in: Some(hook.event.turn.clone().unwrap_or_default()),
            ..request
        })?;
    }
    let me = cx.me()?;
    if let Some(mut task) = me.task().map(|id| cx.tx.task(id)).transpose()? {
        if hook.can_hold && !holds::is_released(cx)? {
            let notice = format!(
                "{}'s agent is held until the user answers it. It then carries on by itself.",
                task.id
            );
            metering::notify_parent(cx, &me, notice)?;
        } else if task.worker() == Some(&me.id)
            && matches!(task.state(), State::Leased | State::Running)
        {
            lifecycle::advance(
                cx,
                &mut task,
                Action::Block(format!("It waits for the user to approve {id}: {action}.")),
            )?;
        }
    }
    Ok(Some(format!(
        "An agent wants to {action}. See `hcx inbox`, then `hcx approve {id}` or `hcx reject {id} REASON`."
    )))
}
