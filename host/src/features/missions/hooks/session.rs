//! The events of a root thread: its session starts, the person sends a prompt, and the session
//! ends.

use serde_json::json;

use crate::domain::codex_tools::OWN_PREFIX;
use crate::domain::text::clip;
use crate::domain::{Agent, HookEvent, HookVerdict, Mission, Result, StartReason};
use crate::engine::{Abort, Call, Context};
use crate::features::limits::metering;
use crate::features::missions::recovery;
use crate::features::tasks::{authority, briefs, leases};
use crate::protocol::HookAnswer;

const MAX_UNFINISHED_NAMED: usize = 3;
const MAX_OBJECTIVE_BYTES: usize = 100;

/// The open mission that the caller directs or holds a task in.
fn engagement(cx: &Context, me: &Agent) -> Result<Option<Mission>> {
    let holds = me
        .task()
        .map(|id| cx.tx.task(id))
        .transpose()?
        .is_some_and(|task| task.holder() == Some(&me.id));
    Ok(authority::mission_around(cx, me)?
        .filter(|mission| mission.is_open() && (holds || mission.director == me.id)))
}

pub fn start(call: &Call, reason: StartReason) -> Result<HookAnswer, Abort> {
    // A bus worker is briefed in its prompt, so it needs a brief from here only after a compaction.
    if reason != StartReason::Compaction && call.read(|cx| Ok(cx.me()?))?.starter.is_some() {
        return Ok(HookAnswer::default());
    }
    let Some(mission) = call.read(|cx| Ok(engagement(cx, &cx.me()?)?))? else {
        let notice = if reason == StartReason::New {
            call.read(|cx| Ok(unfinished(cx)?))?
        } else {
            None
        };
        return Ok(HookVerdict::tell(notice).into());
    };
    if reason == StartReason::Resume && mission.director == call.request.caller.id {
        let readings = call.read(|cx| metering::read_running(cx, mission.id))?;
        call.record(|cx| {
            metering::charge_readings(cx, &readings)?;
            leases::revoke_session_leases(cx, &mission)?;
            // The brief below says all that the waiting notices would.
            let mut me = cx.me()?;
            me.hook_state.notices.clear();
            Ok(metering::charge(cx, &mut me, None, 0, true)?)
        })?;
    }
    let brief = call.read_current(|cx| match cx.me()?.assignment {
        Some((task, duty)) => Ok(briefs::for_task(cx, &cx.tx.task(task)?, duty)?),
        None => Ok(recovery::director_brief(cx, &cx.tx.mission(mission.id)?)?),
    })?;
    Ok(HookAnswer {
        in_mission: Some(true),
        ..HookVerdict::tell([brief]).into()
    })
}

fn unfinished(cx: &Context) -> Result<Option<String>> {
    let open = cx.tx.open_missions()?;
    let named = open.iter().rev().take(MAX_UNFINISHED_NAMED).map(|it| {
        (
            it.id.to_string(),
            json!(clip(&it.objective, MAX_OBJECTIVE_BYTES)),
        )
    });
    let guidance = format!(
        "This project has unfinished hcx missions. Only if the user asks to continue one, \
         call {OWN_PREFIX}mission_attach({{mission_id}})."
    );
    Ok((!open.is_empty()).then(|| briefs::with_data(guidance, named.collect())))
}

/// Handles a prompt from the person. If the session's mission is over, this frees the session from
/// it.
pub fn prompt(call: &Call, event: &HookEvent) -> Result<HookAnswer, Abort> {
    let is_engaged = take_stock(call, |cx, mission| {
        mission.active_at = Some(cx.now);
        mission.is_director_idle &= mission.director != cx.caller.id;
    })?;
    if is_engaged && call.read(|cx| Ok(!cx.me()?.hook_state.notices.is_empty()))? {
        call.record(|cx| {
            let mut me = cx.me()?;
            std::mem::take(&mut me.hook_state.notices)
                .into_iter()
                .for_each(|notice| cx.warn(notice));
            Ok(cx.tx.save_agent(&me)?)
        })?;
    }
    // The children of a cancelled mission stay stopped and metered until they have ended.
    let in_mission =
        is_engaged || call.read(|cx| Ok(cx.tx.has_running_children(&event.session)?))?;
    Ok(HookAnswer {
        in_mission: Some(in_mission),
        ..HookAnswer::default()
    })
}

pub fn end(call: &Call) -> Result<HookAnswer, Abort> {
    let is_engaged = take_stock(call, |cx, mission| {
        if mission.director == cx.caller.id {
            mission.active_at = None;
        }
    })?;
    Ok(HookAnswer {
        in_mission: Some(is_engaged),
        ..HookAnswer::default()
    })
}

/// Charges the session's threads. If the caller is still engaged in an open mission, `update` is
/// applied to that. Otherwise the caller leaves it. Returns whether the caller is still in a
/// mission.
fn take_stock(call: &Call, update: impl Fn(&Context, &mut Mission)) -> Result<bool, Abort> {
    let Some(mission) = call.read(|cx| Ok(cx.me()?.mission))? else {
        return Ok(false);
    };
    let readings = call.read(|cx| metering::read_running(cx, mission))?;
    call.record(|cx| {
        metering::charge_readings(cx, &readings)?;
        let me = cx.me()?;
        // A bus worker stays bound to its task, as a child does.
        if me.is_child_thread() {
            return Ok(true);
        }
        let Some(mut mission) = engagement(cx, &me)? else {
            return Ok(cx
                .tx
                .save_agent(&Agent {
                    mission: None,
                    assignment: None,
                    meter: None,
                    ..me
                })
                .map(|()| false)?);
        };
        update(cx, &mut mission);
        Ok(cx.tx.save_mission(&mission).map(|()| true)?)
    })
}
