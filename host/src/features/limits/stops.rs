//! Halts a thread that was told to stop and has not.
//!
//! A thread at a mission's or a task's limit, in a paused mission, in a loop, or without its task has its tool calls
//! denied. It then gets `grace_responses` responses to wind its work up, and each step that does so starts the count
//! again. After that it is halted.

use super::notices::{Notice, first_sentence, notice_of_warning, tell_once};
use super::{accounts, holds, loops, metering};
use crate::domain::{
    AccountChain, Agent, AtLimit, Code, EventKind, Grace, Halt, HookKind, MissionState, Reach,
    Reading, Result, Step, StopCause, ThreadInfo, ToolAction,
};
use crate::engine::{Abort, Call, Context, catch};
use crate::features::gates;
use crate::policy::Warning;
use crate::protocol::{HookAnswer, HookCall};

/// Each of these can happen only so often while no new work is allowed, so a thread cannot earn grace for ever.
const WINDING_UP: [EventKind; 10] = [
    EventKind::ResultSubmitted,
    EventKind::ResultChecked,
    EventKind::ResultVerified,
    EventKind::ResultRejected,
    EventKind::TaskCommitted,
    EventKind::TaskReleased,
    EventKind::TaskFailed,
    EventKind::TaskCancelled,
    EventKind::TaskSuperseded,
    EventKind::MissionClosed,
];

/// Where a thread stands with the limits above it.
enum Standing {
    Free,
    Warned(Warning),
    Stopped(StopCause, String),
}

/// What was decided on a snapshot.
struct Assessment {
    reading: Option<Reading>,
    grace: Option<Grace>,
    told: Option<String>,
    notice: Option<String>,
    notice_for_parent: Option<String>,
    halt: Option<Halt>,
    /// Whether any of it differs from what the ledger holds. A hook that holds asks often, and must not write each time.
    has_changed: bool,
}

pub fn attend(call: &Call, hook: &HookCall, answer: &mut HookAnswer) -> Result<(), Abort> {
    let is_limited = answer
        .limits
        .as_ref()
        .is_some_and(|limits| limits.is_limited);
    let may_be_stopped = match &hook.event.kind {
        HookKind::BeforeRequest => true,
        HookKind::AfterWait | HookKind::RootPrompt => hook.marked && hook.event.is_root(),
        // Work that has just passed needs no second look. Other calls pass even when the thread is stopped.
        HookKind::BeforeTool(tool) => {
            answer.verdict.refusal.is_some()
                || is_limited && !matches!(tool.action, ToolAction::Work { .. })
        }
        _ => false,
    };
    if !may_be_stopped {
        return Ok(());
    }

    let assessment = call.read(|cx| assess(cx, hook))?;
    // The halt stands even if it cannot be recorded now.
    if assessment.has_changed
        && let Err(error) = catch(call.record(|cx| Ok(record(cx, &assessment)?)))?
    {
        tracing::debug!("a stop was not recorded: {error}");
    }
    answer.verdict.notices.extend(assessment.notice);
    answer.verdict.halt = answer.verdict.halt.take().or(assessment.halt);
    Ok(())
}

fn assess(cx: &Context, hook: &HookCall) -> Result<Assessment, Abort> {
    let mut me = with_origin(cx)?;
    let is_before_request = matches!(hook.event.kind, HookKind::BeforeRequest);
    let mut chain = me
        .mission
        .map(|mission| cx.tx.account_chain(mission, me.task()))
        .transpose()?;

    // At any other event the thread has just been charged.
    let mut reading = None;
    let mut has_spent = false;
    if is_before_request
        && let Some(chain) = &mut chain
        && (chain.has_a_limit() || is_paused(chain) || me.hook_state.refused_for.is_some())
    {
        reading = metering::read_transcripts(cx, [&me])?.of(&me.id).cloned();
        has_spent = !metering::compute_charges(cx, chain, &mut me, reading.as_ref(), 0)?.is_empty();
    }

    let mut assessment = Assessment {
        reading,
        grace: None,
        told: me.hook_state.told.clone(),
        notice: None,
        notice_for_parent: None,
        halt: None,
        has_changed: has_spent,
    };
    let notice = match standing(cx, &me, chain.as_ref())? {
        Standing::Free => None,
        Standing::Warned(warning) => Some(notice_of_warning(&warning)),
        Standing::Stopped(cause, reason) => {
            count_grace(cx, hook, &me, cause, &reason, &mut assessment)?;
            Some(notice_of_stop(&me, cause, &reason))
        }
    };
    // Codex shows the person nothing from the hook before a model request.
    if !is_before_request {
        assessment.notice = tell_once(&mut assessment.told, notice);
    }
    assessment.has_changed |=
        assessment.grace != me.hook_state.grace || assessment.told != me.hook_state.told;
    Ok(assessment)
}

/// The caller's record. Outside a mission, only its session's record knows its parent and its name.
fn with_origin(cx: &Context) -> Result<Agent> {
    let mut me = cx.me()?;
    if me.mission.is_none()
        && let Some(thread) = cx.tx.session_thread(&me.id)?
    {
        me.seen.update(ThreadInfo {
            parent: thread.parent,
            path: thread.path,
            ..ThreadInfo::default()
        });
    }
    Ok(me)
}

fn is_paused(chain: &AccountChain) -> bool {
    chain.mission.state == MissionState::Paused
}

fn standing(cx: &Context, me: &Agent, chain: Option<&AccountChain>) -> Result<Standing> {
    let by_budget = match chain {
        Some(chain) if is_paused(chain) => Standing::Stopped(
            StopCause::Paused,
            format!("{} is paused.", chain.mission.id),
        ),
        Some(chain) => standing_by_budget(cx, me, chain)?,
        None => Standing::Free,
    };
    Ok(match (by_budget, me.hook_state.refused_for.clone()) {
        (stopped @ Standing::Stopped(..), _) => stopped,
        // A new turn forgets the loop, and a thread that has its task back is no longer without it.
        (other, Some((StopCause::Loop, _))) if !loops::activity(cx, me)?.shows_repetition() => {
            other
        }
        (other, Some((StopCause::LostTask, _))) if me.hook_state.woken => other,
        (_, Some((cause, reason))) => Standing::Stopped(cause, reason),
        (other, None) => other,
    })
}

/// Asks the budget policies what they would say to a tool call now. Nothing is stored, since no call was made.
fn standing_by_budget(cx: &Context, me: &Agent, chain: &AccountChain) -> Result<Standing> {
    let mission = &chain.mission;
    let is_bound = match chain.task() {
        Some(task) => task.state().is_live() && task.reviewer() != Some(&me.id),
        None => mission.is_open() || mission.closed_exhausted,
    };
    if !is_bound || !chain.has_a_limit() {
        return Ok(Standing::Free);
    }

    let ask = |accounts: &AccountChain| {
        let request = accounts::spending_request(accounts, Step::ToolCall, false, cx.now);
        gates::rule_unrecorded(cx, &request, me, Some(mission), chain.task())
    };
    let ruling = ask(chain)?;
    // A policy that has failed denies tool calls, but says nothing about a limit.
    let Some(denial) = ruling
        .denial
        .filter(|denial| denial.code == Code::PolicyDenied)
    else {
        return Ok(ruling
            .warnings
            .into_iter()
            .next()
            .map_or(Standing::Free, Standing::Warned));
    };
    let of_mission = ask(&AccountChain {
        mission: mission.clone(),
        tasks: vec![],
    })?
    .denial;
    let cause = match of_mission {
        Some(_) if mission.is_open() => StopCause::MissionLimit,
        Some(_) => StopCause::ClosedMission,
        None => StopCause::TaskLimit,
    };
    Ok(Standing::Stopped(
        cause,
        first_sentence(&of_mission.unwrap_or(denial).message),
    ))
}

/// Brings the thread's grace up to date, and orders a halt if it has run out.
fn count_grace(
    cx: &Context,
    hook: &HookCall,
    me: &Agent,
    cause: StopCause,
    reason: &str,
    assessment: &mut Assessment,
) -> Result<()> {
    // With no transcript to count responses in, its denied calls stand in for them.
    let responses =
        metering::meter_of(cx, me)?.map_or(me.hook_state.overruns.into(), |meter| meter.responses);
    let latest_event = cx.tx.latest_event()?;
    let is_a_persons_prompt = matches!(hook.event.kind, HookKind::RootPrompt);
    let mut grace = match me.hook_state.grace.clone() {
        Some(grace)
            if grace.cause == cause && grace.turn == hook.event.turn && !is_a_persons_prompt =>
        {
            grace
        }
        _ => Grace {
            cause,
            turn: hook.event.turn.clone(),
            since: responses,
            searched_to: latest_event,
            has_blocked: false,
            is_parent_told: false,
        },
    };
    for kind in cx.tx.event_kinds_by(&me.id, grace.searched_to)? {
        let is_first_block =
            kind == EventKind::TaskBlocked && !std::mem::replace(&mut grace.has_blocked, true);
        if is_first_block || WINDING_UP.contains(&kind) {
            grace.since = responses;
        }
        grace.searched_to = latest_event;
    }

    let allowed = u64::from(cx.settings.stopping.grace_responses);
    let used = responses.saturating_sub(grace.since);
    let is_due = match &hook.event.kind {
        HookKind::BeforeRequest => used >= allowed,
        // Without the hook before each request, a tool call is the only chance. A call to hcx may be the one that
        // winds the work up, so it gets one response more.
        HookKind::BeforeTool(tool) if !hook.sees_requests => {
            used >= allowed + u64::from(matches!(tool.action, ToolAction::Own { .. }))
        }
        _ => false,
    };
    let at_limit = cx.settings.stopping.at_limit;
    if is_due && at_limit != AtLimit::Deny && !holds::is_released(cx)? {
        let reach = reach_of(cx, hook, me, cause)?;
        if reach == Reach::Thread && !std::mem::replace(&mut grace.is_parent_told, true) {
            assessment.notice_for_parent = Some(notice_for_parent(me, cause, reason));
        }
        assessment.halt = Some(Halt {
            reason: reason.into(),
            reach,
            at_limit,
            until: None,
        });
    }
    assessment.grace = Some(grace);
    Ok(())
}

fn reach_of(cx: &Context, hook: &HookCall, me: &Agent, cause: StopCause) -> Result<Reach> {
    Ok(match cause {
        StopCause::Paused | StopCause::MissionLimit | StopCause::ClosedMission => Reach::Session,
        StopCause::Loop
            if me.starter.is_none()
                && hook.event.is_root()
                && !cx.tx.has_running_children(&hook.event.session)? =>
        {
            Reach::LoneRoot
        }
        StopCause::Loop | StopCause::TaskLimit | StopCause::LostTask => Reach::Thread,
    })
}

fn record(cx: &Context, assessment: &Assessment) -> Result<()> {
    let mut me = with_origin(cx)?;
    me.hook_state.grace = assessment.grace.clone();
    me.hook_state.told = assessment.told.clone();
    if let Some(notice) = &assessment.notice_for_parent {
        metering::notify_parent(cx, &me, notice.clone())?;
    }
    metering::charge(cx, &mut me, assessment.reading.as_ref(), 0, false)
}

fn notice_for_parent(me: &Agent, cause: StopCause, reason: &str) -> String {
    let name = me.name_for_parent();
    let way_out = match (cause, me.task()) {
        (StopCause::TaskLimit, Some(task)) => format!(
            "Call task_set_budget for {task} and it carries on, or interrupt it, or call task_cancel."
        ),
        (StopCause::Loop, _) => {
            "Interrupt it, and wake it with new instructions or give up its work.".into()
        }
        _ => "Interrupt it.".into(),
    };
    format!("{name} is held. {reason} {way_out}")
}

fn notice_of_stop(me: &Agent, cause: StopCause, reason: &str) -> Notice {
    let way_out = match (cause, me.mission) {
        (StopCause::Paused, Some(mission)) => {
            format!("`hcx mission resume {mission}` lets it carry on.")
        }
        (StopCause::MissionLimit, Some(mission)) => format!(
            "Its agents are being stopped. `hcx mission budget {mission} --tokens N` raises it."
        ),
        (StopCause::ClosedMission, _) => "Your next prompt lifts the stop.".into(),
        _ => "This agent is being stopped.".into(),
    };
    Notice {
        key: cause.to_string(),
        text: format!("{reason} {way_out}"),
    }
}
