//! The one pipeline for hook events. Each feature gives its opinion on one snapshot, and one transaction records the outcome.
//!
//! The opinions are joined in this order of precedence:
//!
//! 1. A limit on the session or the day. A call that it refuses is not a mission's to judge or to count.
//! 2. The mission's rules, and the policies.
//! 3. Mail, which can only keep a root thread from ending its turn.
//!
//! A halt, a notice or context from any feature is added to whichever verdict stands.

use super::limits::stop::Assessment;
use super::limits::thread::Thread;
use super::limits::{holds, room, stop, uncounted};
use super::missions::hooks::Plan;
use super::{approvals, bus, handoffs, inbox, memory, missions, sessions};
use crate::config::Toolset;
use crate::domain::{HookKind, HookVerdict, Limits, StartReason, ToolAction};
use crate::engine::{Abort, Call, Context, catch};
use crate::protocol::{HookAnswer, HookCall, ServerRules};

/// What the features make of an event before anything is written.
struct Opinions {
    thread: Thread,
    in_mission: bool,
    stop: Assessment,
    mission: Plan,
    /// A handoff's notice, and the memories that a prompt recalls. Their failure leaves the verdict as it is.
    extras: HookAnswer,
    has_mail: bool,
    room: Option<Limits>,
    needs_write: bool,
}

pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer, Abort> {
    let (event, settings) = (&hook.event, &call.service.settings);
    let is_served = call.request.token.is_some();
    let written = is_served
        .then(|| call.service.policies.written_rules())
        .flatten();
    let rules = is_served.then(|| ServerRules {
        written: written.map(|(digest, _)| *digest),
        ..ServerRules::of(&call.service.environment.home, settings)
    });
    let written_rules = written
        .filter(|(digest, _)| hook.known_rules != Some(*digest))
        .map(|(_, rules)| rules.clone());
    if rules.is_some_and(|rules| rules.lack_input_of(event)) {
        return Ok(HookAnswer {
            written_rules,
            rules,
            ..HookAnswer::default()
        });
    }
    // What a new session is told depends on whether it is a worker's, so that is settled first.
    if hook.on_bus && settings.has(Toolset::Bus) && matches!(event.kind, HookKind::SessionStart(_))
    {
        bus::hooks::arrive(call)?;
    }

    let opinions = call.read(|cx| gather(cx, hook))?;
    if opinions.mission.asks_policies_under_the_lock(event) {
        call.service.policies.warm();
    }
    let recorded = opinions
        .needs_write
        .then(|| catch(call.record(|cx| record(cx, hook, &opinions))));
    let mut answer = match recorded.transpose()? {
        Some(Ok(answer)) => answer,
        // The transcripts keep what could not be charged, and the next hook reads it again.
        unrecorded => opinions
            .mission
            .without_record(hook, unrecorded.and_then(Result::err))?,
    };

    let Opinions {
        thread,
        in_mission,
        stop,
        room,
        extras,
        ..
    } = opinions;
    answer.may_be_stopped = thread.may_be_stopped();
    answer.verdict = stop.verdict.and(answer.verdict).and(extras.verdict);
    answer.verdict.context.extend(
        call.pending
            .take_warnings()
            .iter()
            .map(|warning| format!("hcx: {warning}")),
    );
    answer.faults.extend(extras.faults);
    if in_mission && !hook.marked {
        answer.in_mission = Some(true);
    }
    // None of these leaves an event in the log: a director that has stopped or gone, and a limit that has been reached.
    if hook.marked && (ends_turn(hook, &answer) || matches!(event.kind, HookKind::SessionEnd))
        || !answer.verdict.notices.is_empty()
    {
        call.service.has_news.set(true);
    }
    Ok(HookAnswer {
        written_rules,
        room: room.filter(|_| {
            answer.verdict.refusal.is_none()
                && answer.verdict.halt.is_none()
                && answer.unrecorded.is_none()
        }),
        rules,
        meter: rules.and(answer.meter.or(thread.stored_meter)),
        ..answer
    })
}

fn gather(cx: &Context, hook: &HookCall) -> Result<Opinions, Abort> {
    let event = &hook.event;
    let in_mission = missions::hooks::is_in_mission(cx, hook)?;
    let mut thread = Thread::load(cx, hook, in_mission)?;
    let mut mission = missions::hooks::plan(cx, hook, &mut thread, in_mission)?;
    let stop = stop::assess(cx, hook, &thread, mission.has_allowed_work())?;
    if stop.verdict.refusal.is_some() {
        mission = Plan::default();
        cx.pending.forget_rulings();
    }
    let has_mail = hook.on_bus
        && cx.settings.has(Toolset::Bus)
        && bus::hooks::has_news(cx, event)
            .inspect_err(|error| tracing::warn!("mail was not announced: {error}"))
            .unwrap_or(false);
    let remembers = cx.settings.has(Toolset::Memory);
    let needs_write = thread.has_news
        || hook.turn.is_some()
        || mission.needs_write()
        || has_mail
        || stop.has_news(&thread.me)
        || holds::has_news(cx, hook, stop.verdict.halt.as_ref())?
        || approvals::hooks::has_news(cx, hook)?
        || remembers && memory::hooks::prompt_to_capture(cx, hook).is_some();

    let mut extras = HookAnswer::default();
    if remembers && matches!(event.kind, HookKind::SessionStart(StartReason::New)) {
        extras.add(
            "The handoff notice",
            handoffs::hooks::notice(cx).map(HookVerdict::with_context),
        );
    }
    if let Some(prompt) = hook.prompt.as_ref().filter(|_| remembers) {
        extras.add(
            "Recall",
            memory::recall::for_prompt(cx, &prompt.text, &prompt.shown)
                .map(HookVerdict::with_context),
        );
    }
    let is_work = event
        .tool_call()
        .is_some_and(|tool| matches!(tool.action, ToolAction::Work { .. }));
    Ok(Opinions {
        room: (is_work && cx.request.token.is_some())
            .then(|| room::of(cx, &thread))
            .flatten(),
        thread,
        in_mission,
        stop,
        mission,
        extras,
        has_mail,
        needs_write,
    })
}

/// Stores the outcome. The mission's verdict becomes final here, since a spawn or an approval can be settled only under the lock.
fn record(cx: &Context, hook: &HookCall, opinions: &Opinions) -> Result<HookAnswer, Abort> {
    let Opinions {
        thread,
        stop,
        mission,
        ..
    } = opinions;
    let event = &hook.event;
    let caught_up = uncounted::record(cx, hook)?;
    thread.save(cx, event, !mission.charges_the_caller(event))?;
    // This comes before a tool call is charged, since the response that makes the call belongs to the new turn.
    sessions::turns::follow(cx, hook)?;
    let mut answer = HookAnswer {
        caught_up,
        ..missions::hooks::record(cx, hook, thread, mission)?
    };

    if stop.has_news(&thread.me) {
        answer.verdict.notices.extend(stop.record(cx)?);
    }
    let is_refused = answer.verdict.refusal.is_some();
    if event.tool_call().is_some() && is_refused || matches!(event.kind, HookKind::BeforeRequest) {
        answer
            .verdict
            .notices
            .extend(approvals::hooks::begin_waiting(cx, hook)?);
    }
    holds::record(cx, hook, stop.verdict.halt.as_ref())?;
    if hook.marked && event.is_root() && ends_turn(hook, &answer) {
        answer.verdict.notices.extend(
            cx.attempt(|| Ok(inbox::hooks::notice(cx)?))?
                .unwrap_or_default(),
        );
    }
    if let Some(prompt) =
        memory::hooks::prompt_to_capture(cx, hook).filter(|_| cx.settings.has(Toolset::Memory))
    {
        let captured = cx.attempt(|| Ok(memory::hooks::capture(cx, hook, prompt)?))?;
        answer.add("Capture", captured.map(|()| HookVerdict::default()));
    }
    if opinions.has_mail {
        answer.add(
            "The notice of mail",
            cx.attempt(|| Ok(bus::hooks::announce(cx, event, is_refused)?))?,
        );
    }
    if cx.request.token.is_some() && thread.me.meter.is_some() {
        answer.meter = cx.me()?.meter;
    }
    Ok(answer)
}

fn ends_turn(hook: &HookCall, answer: &HookAnswer) -> bool {
    matches!(hook.event.kind, HookKind::Stop { .. }) && answer.verdict.refusal.is_none()
}
