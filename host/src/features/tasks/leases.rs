//! Ends the leases whose holders have gone, and keeps the others right when the clock jumps.

use super::lifecycle;
use crate::domain::{Action, Mission, MissionState, Result, Task, Timestamp};
use crate::engine::{Clock, Context};
use crate::os::clock::awake_ms;
use crate::os::liveness;

/// A change of the wall clock that is smaller than this is ordinary drift, and is ignored.
const JUMP_MS: u64 = 30_000;

/// Moves each lease along with the wall clock when that has jumped, so that it keeps the time that
/// it had left. The clock jumps when someone sets it, and when the machine wakes from sleep.
pub fn follow_clock(cx: &Context) -> Result<()> {
    let lead = cx.now.0 - awake_ms();
    let jump = lead.saturating_sub(cx.tx.clock_lead);
    let is_own_clock = matches!(cx.service.clock, Clock::Real) && cx.tx.now.is_none();
    let has_jumped = is_own_clock && jump.unsigned_abs() > JUMP_MS;
    if has_jumped && cx.tx.set_clock_lead(&liveness::boot(), lead)? {
        for mut task in cx.tx.overdue_leases(Timestamp(i64::MAX))? {
            task.shift_lease(jump);
            cx.tx.touch_task(&task)?;
        }
    }
    Ok(())
}

/// Takes each task whose lease has run out away from its holder. A lease is renewed instead if the
/// mission is paused, or if someone is still at work below the task.
pub fn expire_leases(cx: &Context) -> Result<()> {
    for mut task in cx.tx.overdue_leases(cx.now)? {
        let descendants = cx.tx.live_descendants(task.mission, Some(task.id))?;
        let is_active = |descendant: &Task| descendant.lease_ends().is_some_and(|end| end > cx.now);
        if descendants.iter().any(is_active)
            || cx.tx.mission(task.mission)?.state == MissionState::Paused
        {
            task.renew(cx.now);
            cx.tx.save_task(&task)?;
        } else {
            lifecycle::advance_unasked(cx, &mut task, Action::Revoke("Its lease expired.".into()))?;
        }
    }
    Ok(())
}

/// Frees the tasks held by the threads of the director's Codex session. Those threads end when the
/// session does.
pub fn revoke_session_leases(cx: &Context, mission: &Mission) -> Result<()> {
    for mut task in cx.tx.live_descendants(mission.id, None)? {
        let holder = task
            .holder()
            .map(|holder| cx.tx.agent(holder))
            .transpose()?;
        if holder.is_some_and(|holder| {
            holder.session().is_some() && holder.session() == mission.session.as_ref()
        }) {
            lifecycle::advance_unasked(
                cx,
                &mut task,
                Action::Revoke("Its agent's session ended.".into()),
            )?;
        } else if task.spawned_at.take().is_some() {
            cx.tx.save_task(&task)?;
        }
    }
    cx.tx
        .running_agents(mission.id)?
        .into_iter()
        .try_for_each(|mut agent| {
            agent.hook_state.running &= agent.session() != mission.session.as_ref();
            cx.tx.save_agent(&agent)
        })
}
