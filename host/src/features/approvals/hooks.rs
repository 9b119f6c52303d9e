//! Makes a thread wait for the person's answer. Where a person is present it is held, and otherwise its task is blocked.

use super::waiting;
use crate::domain::{Action, Approval, Halt, HookKind, HookVerdict, Reach, Result, State};
use crate::engine::{Abort, Call, Context, catch};
use crate::features::limits::{holds, metering};
use crate::features::tasks::lifecycle;
use crate::protocol::HookCall;

pub const HOLD_REASON: &str = "It waits for your answer to";

pub fn attend(call: &Call, hook: &HookCall, verdict: &mut HookVerdict) -> Result<(), Abort> {
    let is_before_request = matches!(hook.event.kind, HookKind::BeforeRequest);
    let was_refused = hook.event.tool_call().is_some() && verdict.refusal.is_some();
    if !is_before_request && !was_refused {
        return Ok(());
    }
    let turn = hook.event.turn.clone().unwrap_or_default();
    let (mut own, is_released) =
        call.read(|cx| Ok((waiting::all(cx)?, holds::is_released(cx)?)))?;
    own.retain(|it| {
        it.asker == call.request.caller.id
            && it.waited_in.as_ref().is_none_or(|earlier| *earlier == turn)
    });
    let Some(latest) = own.last() else {
        return Ok(());
    };

    if was_refused && latest.waited_in.is_none() {
        verdict.notices.push(format!("An agent wants to {}. See `hcx inbox`, then `hcx approve {1}` or `hcx reject {1} REASON`.", latest.action, latest.id));
    }
    let is_held = hook.can_hold && !is_released;
    if own.iter().any(|it| it.waited_in.is_none()) {
        // The request stays refused even if this cannot be recorded now.
        if let Err(error) = catch(call.record(|cx| Ok(begin_waiting(cx, &own, &turn, is_held)?)))? {
            tracing::debug!("a wait for an approval was not recorded: {error}");
        }
    }
    if is_before_request && is_held && verdict.halt.is_none() {
        let reason = format!("{HOLD_REASON} {}.", latest.id);
        verdict.halt = Some(Halt {
            reason,
            reach: Reach::Thread,
            at_limit: call.service.settings.stopping.at_limit,
            until: None,
        });
    }
    Ok(())
}

fn begin_waiting(cx: &Context, own: &[Approval], turn: &str, is_held: bool) -> Result<()> {
    let me = cx.me()?;
    // The person may have answered since the list was read.
    let mut current = waiting::all(cx)?;
    current.retain(|it| it.waited_in.is_none() && own.iter().any(|listed| listed.id == it.id));
    for approval in &current {
        cx.tx.save_approval(&Approval {
            waited_in: Some(turn.into()),
            ..approval.clone()
        })?;
    }
    let (Some(latest), Some(id)) = (current.last(), me.task()) else {
        return Ok(());
    };
    let mut task = cx.tx.task(id)?;
    if is_held {
        metering::notify_parent(
            cx,
            &me,
            format!(
                "{id}'s agent is held until the user answers it. It then carries on by itself."
            ),
        )
    } else if task.worker() == Some(&me.id)
        && matches!(task.state(), State::Leased | State::Running)
    {
        lifecycle::advance(
            cx,
            &mut task,
            Action::Block(format!(
                "It waits for the user to approve {}: {}.",
                latest.id, latest.action
            )),
        )
    } else {
        Ok(())
    }
}
