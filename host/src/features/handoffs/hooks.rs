//! Tells a new session that a handoff is waiting.

use crate::domain::Result;
use crate::engine::Context;

/// There is a notice for as long as nobody has taken the latest handoff. A bus worker has its own task, and gets none.
pub fn notice(cx: &Context) -> Result<Option<String>> {
    let own_prefix = cx.conventions().own_prefix;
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
         call {own_prefix}continue_handoff({{}}).",
            it.at
        )
    }))
}
