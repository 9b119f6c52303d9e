//! The list of halted threads, and the person's way to release them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::metering;
use crate::domain::{EventKind, Halt, HaltAction, Hold, Result, Subject, Timestamp};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::names;
use crate::os::liveness;
use crate::protocol::HookCall;

/// A waiting hook reports far more often than this, so one on another machine that has not is gone.
const SILENCE_SECONDS: u32 = 90;
/// An interrupted thread stays listed for this long, since `codex exec` does not say why it ended.
const INTERRUPTED_SECONDS: u32 = 12 * 3_600;

pub fn is_released(cx: &Context) -> Result<bool> {
    Ok(cx.tx.released_until()?.is_some_and(|until| cx.now < until))
}

/// Whether a halting hook's report is worth a write. Most times it only asks.
pub fn has_news(cx: &Context, hook: &HookCall, halt: Option<&Halt>) -> Result<bool> {
    let Some(report) = &hook.halting else {
        return Ok(false);
    };
    Ok(report.renews
        || !report.quota.is_empty()
        || cx.tx.hold(&cx.caller.id)?.map(|hold| hold.cause) != halt.map(|halt| halt.cause))
}

/// Records what a halting hook reports. A held thread keeps its lease, so that its work carries on unharmed.
pub fn record(cx: &Context, hook: &HookCall, halt: Option<&Halt>) -> Result<()> {
    let Some(report) = &hook.halting else {
        return Ok(());
    };
    if !report.quota.is_empty() {
        let mut quota = cx.tx.quota(cx.request.token_name())?;
        quota.refresh(&report.quota);
        cx.tx.save_quota(cx.request.token_name(), &quota, cx.now)?;
    }
    let mut me = cx.me()?;
    if me.mission.is_some() && report.renews {
        metering::charge(cx, &mut me, None, 0, true)?;
    }
    let Some(halt) = halt else {
        return cx.tx.drop_hold(&me.id);
    };
    let earlier = cx
        .tx
        .hold(&me.id)?
        .filter(|hold| hold.process == report.process && hold.action == report.action);
    if earlier.is_none() {
        let subject = Subject {
            mission: me.mission,
            task: me.task(),
        };
        cx.log(
            subject,
            EventKind::ThreadHalted,
            json!({ "text": halt.reason, "action": report.action, "cause": halt.cause }),
        )?;
    }
    cx.tx.save_hold(&Hold {
        name: names::of_thread(cx, &hook.event.thread)?,
        session: hook.event.session.clone(),
        scope: cx.request.scope.clone(),
        mission: me.mission,
        task: me.task(),
        thread: me.id,
        action: report.action,
        cause: halt.cause,
        reason: halt.reason.clone(),
        since: earlier.map_or(cx.now, |hold| hold.since),
        until: halt.until,
        process: report.process.clone(),
        seen_at: cx.now,
    })
}

/// The threads that are held now, and those that were interrupted lately. Codex kills a held hook with no warning,
/// so a record alone does not show that its hold lasts.
pub fn current(cx: &Context) -> Result<Vec<Hold>> {
    let mut holds = cx
        .tx
        .holds_since(Timestamp(cx.now.0 - i64::from(INTERRUPTED_SECONDS) * 1000))?;
    holds.retain(|hold| lasts(cx, hold));
    Ok(holds)
}

pub fn of(cx: &Context, thread: &crate::domain::AgentId) -> Result<Option<Hold>> {
    Ok(cx.tx.hold(thread)?.filter(|hold| lasts(cx, hold)))
}

fn lasts(cx: &Context, hold: &Hold) -> bool {
    let is_alive = hold.process.as_ref().and_then(liveness::is_alive);
    hold.action == HaltAction::Interrupt
        || is_alive.unwrap_or(cx.now < hold.seen_at.plus_seconds(SILENCE_SECONDS))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub seconds: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Released {
    pub until: String,
    /// How many threads were being held.
    pub released: usize,
}

impl Operation for Release {
    const NAME: &str = "hold_release";
    const ABOUT: &str = "Halt no thread for this long.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Administrator {
        verb: "release holds",
        subject: "Releasing holds",
    };
    type Reply = Released;

    fn apply(&self, cx: &Context) -> Result<Released, Abort> {
        let until = cx.now.plus_seconds(self.seconds);
        cx.tx.set_released_until(until)?;
        cx.log(
            Subject::default(),
            EventKind::HoldsReleased,
            json!({ "text": format!("until {until}") }),
        )?;
        let released = current(cx)?
            .iter()
            .filter(|hold| hold.action == HaltAction::Hold)
            .count();
        Ok(Released {
            until: until.to_string(),
            released,
        })
    }
}
