//! The events of a root thread: its session starts, the person sends a prompt, and the session
//! ends.

use serde_json::json;

use super::plan::Plan;
use crate::domain::text::clip;
use crate::domain::{Agent, HookEvent, HookVerdict, Mission, Result, StartReason};
use crate::engine::Context;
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

pub fn plan_start(cx: &Context, me: &Agent, reason: StartReason) -> Result<Plan> {
    // A bus worker is briefed in its prompt, so it needs a brief from here only after a compaction.
    if reason != StartReason::Compaction && me.starter.is_some() {
        return Ok(Plan::default());
    }
    let answer = match engagement(cx, me)? {
        None if reason == StartReason::New => HookVerdict::with_context(unfinished(cx)?).into(),
        None => HookAnswer::default(),
        // A lease that has run out must not be shown as held.
        Some(_) if reason == StartReason::Resume || !cx.tx.overdue_leases(cx.now)?.is_empty() => {
            return Ok(Plan::Deferred);
        }
        Some(mission) => brief(cx, me, &mission)?,
    };
    Ok(Plan::Settled(answer.into()))
}

pub fn start(cx: &Context, reason: StartReason) -> Result<HookAnswer> {
    let Some(mission) = engagement(cx, &cx.me()?)? else {
        return Ok(HookAnswer::default());
    };
    if reason == StartReason::Resume && mission.director == cx.caller.id {
        leases::revoke_session_leases(cx, &mission)?;
        // The brief says all that the waiting notices would.
        let mut me = cx.me()?;
        me.hook_state.notices.clear();
        metering::charge(cx, &mut me, None, 0, true)?;
    }
    brief(cx, &cx.me()?, &cx.tx.mission(mission.id)?)
}

fn brief(cx: &Context, me: &Agent, mission: &Mission) -> Result<HookAnswer> {
    let brief = match me.assignment {
        Some((task, duty)) => briefs::for_task(cx, &cx.tx.task(task)?, duty)?,
        None => recovery::director_brief(cx, mission)?,
    };
    Ok(HookAnswer {
        in_mission: Some(true),
        ..HookVerdict::with_context([brief]).into()
    })
}

fn unfinished(cx: &Context) -> Result<Option<String>> {
    let own_prefix = cx.conventions().own_prefix;
    let open = cx.tx.open_missions()?;
    let named = open.iter().rev().take(MAX_UNFINISHED_NAMED).map(|it| {
        (
            it.id.to_string(),
            json!(clip(&it.objective, MAX_OBJECTIVE_BYTES)),
        )
    });
    let guidance = format!(
        "This project has unfinished hcx missions. Only if the user asks to continue one, \
         call {own_prefix}mission_attach({{mission_id}})."
    );
    Ok((!open.is_empty()).then(|| briefs::with_data(guidance, named.collect())))
}

/// Handles a prompt from the person. If the session's mission is over, this frees the session from
/// it.
pub fn prompt(cx: &Context, event: &HookEvent) -> Result<HookAnswer> {
    let is_engaged = update_or_leave(cx, |mission| {
        mission.active_at = Some(cx.now);
        mission.is_director_idle &= mission.director != cx.caller.id;
    })?;
    if is_engaged {
        let mut me = cx.me()?;
        std::mem::take(&mut me.hook_state.notices)
            .into_iter()
            .for_each(|notice| cx.warn(notice));
        cx.tx.save_agent(&me)?;
    }
    // The children of a cancelled mission stay stopped and metered until they have ended.
    let in_mission = is_engaged || cx.tx.has_running_children(&event.session)?;
    Ok(HookAnswer {
        in_mission: Some(in_mission),
        ..HookAnswer::default()
    })
}

pub fn end(cx: &Context) -> Result<HookAnswer> {
    let is_engaged = update_or_leave(cx, |mission| {
        _ = mission
            .active_at
            .take_if(|_| mission.director == cx.caller.id)
    })?;
    Ok(HookAnswer {
        in_mission: Some(is_engaged),
        ..HookAnswer::default()
    })
}

/// If the caller is still engaged in an open mission, `update` is applied to that. Otherwise the caller leaves it. Returns
/// whether the caller is still in a mission.
fn update_or_leave(cx: &Context, update: impl FnOnce(&mut Mission)) -> Result<bool> {
    let me = cx.me()?;
    // A bus worker stays bound to its task, as a child does.
    if me.mission.is_none() || me.is_child_thread() {
        return Ok(me.mission.is_some());
    }
    let Some(mut mission) = engagement(cx, &me)? else {
        return cx
            .tx
            .save_agent(&Agent {
                mission: None,
                assignment: None,
                ..me
            })
            .map(|()| false);
    };
    update(&mut mission);
    cx.tx.save_mission(&mission).map(|()| true)
}
