//! Tells a new session that a handoff is waiting.

use crate::domain::codex_tools::OWN_PREFIX;
use crate::domain::{HookKind, Result, StartReason};
use crate::engine::{Abort, Call, Context, catch};
use crate::protocol::{HookAnswer, HookCall};

pub fn attend(call: &Call, hook: &HookCall, answer: &mut HookAnswer) -> Result<(), Abort> {
    if matches!(hook.event.kind, HookKind::SessionStart(StartReason::New)) {
        let notice = call.read(|cx| Ok(notice(cx)?));
        answer.add_context("The handoff notice", catch(notice)?);
    }
    Ok(())
}

/// There is a notice for as long as nobody has taken the latest handoff. A bus worker has its own task, and gets none.
fn notice(cx: &Context) -> Result<Option<String>> {
    if cx.me()?.starter.is_some() {
        return Ok(None);
    }
    let waiting = cx
        .tx
        .handoffs(None, 1)?
        .pop()
        .filter(|it| it.taken_by.is_empty());
    Ok(waiting.map(|it| {
        format!(
            "hcx: a handoff from {} is waiting. Only if the user asks to continue earlier work, \
         call {OWN_PREFIX}continue_handoff({{}}).",
            it.at
        )
    }))
}
