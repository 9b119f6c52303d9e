//! Refuses to let an agent end its turn with work unfinished. After two refusals in a row it is let
//! go.

use serde_json::json;

use super::{child, delegation};
use crate::domain::{
    AccountChain, Action, Agent, Digest, HookEvent, HookVerdict, Mission, MissionState, Result,
    State, StopRecord, Task, text,
};
use crate::engine::{Abort, Context};
use crate::features::limits::metering;
use crate::features::tasks::lifecycle;
use crate::protocol::{HookAnswer, HookCall};

const MAX_REFUSALS: u32 = 2;
const DUPLICATE_SECONDS: u32 = 10;

pub fn judge(cx: &Context, hook: &HookCall, was_refused: bool) -> Result<HookAnswer, Abort> {
    let brief = if child::needs_update(&cx.me()?, hook) {
        child::update(cx, hook)?
    } else {
        None
    };
    let mut me = cx.me()?;
    let Some(mission) = me.mission else {
        return Ok(HookAnswer::default());
    };
    let mut accounts = cx.tx.account_chain(mission, me.task())?;
    let is_halted = accounts.mission.state == MissionState::Paused || accounts.is_exhausted(cx.now);
    let holds = accounts
        .task()
        .is_some_and(|task| task.holder() == Some(&me.id));
    let notices = me.hook_state.notices.clone();
    let objection = match &brief {
        _ if !accounts.mission.is_open() || is_halted => None,
        Some(brief) if holds => Some(brief.text.clone()),
        _ => objection(cx, &me, &accounts)?,
    };
    // Such a parent is woken when a child ends, so its work goes on.
    if cx.conventions().waits_by_stopping
        && objection.is_none()
        && !is_halted
        && has_children_at_work(cx, &me, &accounts.mission)?
    {
        metering::charge(cx, &mut me, None, 0, true)?;
        return Ok(HookAnswer::default());
    }
    let objection = match objection {
        None if accounts.mission.is_open() && !is_halted => reminder(cx, &mut me, &accounts)?,
        other => other,
    };
    if let Some(objection) = objection
        && count_refusal(cx, &mut me, &hook.event, was_refused)
    {
        metering::charge(cx, &mut me, None, 0, true)?;
        return Ok(HookAnswer {
            brief: brief.as_ref().map(|brief| brief.number),
            ..HookVerdict::refuse(objection).into()
        });
    }

    // Nothing was said, so the notices wait for its next turn.
    me.hook_state.notices = notices;
    me.hook_state.running = false;
    if holds
        && let Some(task) = accounts.tasks.first_mut()
        && let Some(action) = give_up(task, is_halted)
    {
        lifecycle::advance_observed(cx, task, action)?;
    }
    metering::charge(cx, &mut me, None, 0, true)?;
    if accounts.mission.director == me.id {
        cx.tx.touch_mission(&Mission {
            is_director_idle: true,
            ..cx.tx.mission(mission)?
        })?;
    }
    Ok(HookAnswer::default())
}

fn has_children_at_work(cx: &Context, me: &Agent, mission: &Mission) -> Result<bool> {
    let children = delegation::children_of(cx, me, mission)?;
    Ok(children
        .iter()
        .map(|child| delegation::is_in_progress(cx, child))
        .collect::<Result<Vec<_>>>()?
        .contains(&true))
}

/// What becomes of the task of an agent that stops without a result. Stopping for a budget or a pause spends no attempt.
fn give_up(task: &Task, is_halted: bool) -> Option<Action> {
    match task.state() {
        State::Blocked => None,
        State::Leased | State::Running if is_halted => {
            Some(Action::Block("It stopped for a budget or a pause.".into()))
        }
        _ => Some(Action::Release(
            "Its agent ended its turn with no result.".into(),
        )),
    }
}

fn objection(cx: &Context, me: &Agent, accounts: &AccountChain) -> Result<Option<String>> {
    let wait_tool = cx.conventions().wait_tool;
    let mut running = Vec::new();
    let mut unjudged = Vec::new();
    let mut denied = Vec::new();
    let mut waits_for_person = false;
    for child in delegation::children_of(cx, me, &accounts.mission)? {
        if delegation::is_in_progress(cx, &child)? {
            running.push(child.id);
        } else if child.awaits_operator() {
            waits_for_person = true;
        } else if let Some(denial) = child.denial().filter(|_| child.holder().is_none()) {
            denied.push(format!("{} still awaits you. {}", child.id, denial.message));
        } else if child.state().awaits_review() && child.holder().is_none() {
            unjudged.push(match child.state() {
                State::Checked => {
                    format!("{} (checked; you may spawn its reviewer instead)", child.id)
                }
                state => format!("{} ({state})", child.id),
            });
        }
    }
    let own = accounts.task().filter(|task| task.holder() == Some(&me.id));
    Ok(match own.map(|task| (task.id, task.state())) {
        _ if !unjudged.is_empty() => Some(format!(
            "Results await you: {}. Call result_verify with commit:true, or reject them.",
            text::join(unjudged)
        )),
        _ if !denied.is_empty() => denied.into_iter().next(),
        _ if !running.is_empty() && cx.conventions().waits_by_stopping => None,
        _ if !running.is_empty() => Some(format!(
            "Still running: {}. Call {wait_tool}, or task_cancel.",
            text::join(running)
        )),
        // The reviewer has given its verdict, and a policy wants the person's.
        Some((_, State::Checked)) if own.is_some_and(Task::awaits_operator) => None,
        Some((id, State::Checked)) => {
            Some(format!("{id} awaits your verdict. Call result_verify."))
        }
        Some((id, State::Leased | State::Running)) if waits_for_person => Some(format!(
            "A result below you awaits the user. Call task_block for {id}, saying so."
        )),
        Some((id, State::Leased | State::Running)) => Some(format!(
            "{id} has no result. Call result_submit_candidate, or task_block or task_fail with the reason."
        )),
        _ => None,
    })
}

/// What an agent with nothing unfinished must still hear: news that has arrived since its last tool call, and the tasks
/// that it has forgotten to spawn. Each is said once, since the agent may have good reason to stop.
fn reminder(cx: &Context, me: &mut Agent, accounts: &AccountChain) -> Result<Option<String>> {
    let spawn_tool = cx.conventions().spawn_tool;
    // An agent that has blocked or handed in its own task leaves the rest to those above it.
    let is_at_work = accounts
        .task()
        .is_none_or(|own| own.worker() == Some(&me.id) && own.state() != State::Blocked);
    if !is_at_work {
        return Ok(None);
    }
    let mut sentences = std::mem::take(&mut me.hook_state.notices);
    let mut forgotten = Vec::new();
    for child in delegation::children_of(cx, me, &accounts.mission)? {
        if child.state() == State::Ready
            && !child.is_parent_reminded
            && child.open_question().is_none()
        {
            forgotten.push(child.id);
            cx.tx.touch_task(&Task {
                is_parent_reminded: true,
                ..child
            })?;
        }
    }
    if !forgotten.is_empty() {
        sentences.push(format!(
            "Ready, with no agent: {}. Call {spawn_tool}, unless you are waiting for the user.",
            text::some_of(forgotten)
        ));
    }
    Ok((!sentences.is_empty()).then(|| sentences.join("\n")))
}

/// Counts a refusal, and returns false if the agent has had all of them. Codex itself would honour
/// any number.
fn count_refusal(cx: &Context, me: &mut Agent, event: &HookEvent, was_refused: bool) -> bool {
    // With hcx installed twice, one stop is delivered twice. Each new stop follows a new response,
    // so the count of responses tells them apart.
    let responses = me
        .meter
        .as_ref()
        .map(|meter| meter.responses)
        .filter(|&responses| responses > 0);
    let fingerprint = responses
        .map(|responses| Digest::of(json!([event.turn, was_refused, responses]).to_string()));
    let last = me.hook_state.stop.as_ref();
    if last.is_some_and(|last| {
        fingerprint.is_some()
            && last.fingerprint == fingerprint
            && cx.now < last.at.plus_seconds(DUPLICATE_SECONDS)
    }) {
        return true;
    }
    let refusals = match last {
        Some(last) if was_refused => last.refusals + 1,
        _ => 1,
    };
    if refusals > MAX_REFUSALS {
        return false;
    }
    me.hook_state.stop = Some(StopRecord {
        refusals,
        fingerprint,
        at: cx.now,
    });
    true
}
