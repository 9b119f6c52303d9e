//! Tells the agents above a task what the person has done about it.

use super::authority;
use crate::domain::{Mission, Result, Task};
use crate::engine::Context;

/// Each of them is given the notice at its next hook. All are told, since the nearer ones may have to be woken first.
pub fn tell_supervisors(cx: &Context, mission: &Mission, task: &Task, notice: &str) -> Result<()> {
    for id in authority::supervisors(cx, mission, task)? {
        // Only a Codex thread has hooks.
        if id.thread().is_some() {
            let mut supervisor = cx.tx.agent(&id)?;
            supervisor.hook_state.notices.push(notice.into());
            cx.tx.save_agent(&supervisor)?;
        }
    }
    Ok(())
}
