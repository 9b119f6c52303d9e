//! PreToolUse: the one hook that runs before every tool call of every agent.

use super::{HookCall, child, delegation};
use crate::codex::{Answer, HookInput, ToolKind};
use crate::config::PolicySpec;
use crate::domain::AgentId;
use crate::domain::{Agent, Code, Duty, Error, Mission, Reading, Result, State, Task};
use crate::ops::accounts::Books;
use crate::ops::context::Context;
use crate::ops::gather::Readings;
use crate::ops::service::{Call, Fate};
use crate::ops::staffing::with_way_out;
use crate::policy::v1::tool_gate;
use crate::policy::{Request, Warning};

/// A child that is denied this many calls in a row is not going to stop by itself.
const OVERRUNS_BEFORE_NOTICE: u32 = 2;

/// What was decided on a snapshot, before the write lock is taken.
#[derive(Default)]
struct Judgement {
    readings: Readings,
    refusal: Option<Error>,
    /// The refusal is a budget's or a pause's.
    is_stop: bool,
    /// None if the budget gate was not asked.
    budget_warnings: Option<Vec<Warning>>,
}

pub fn before(call: &Call, hook: &HookCall) -> Result<Answer> {
    if hook.marked || call.request.token.is_none() {
        return govern(call, hook, hook.marked);
    }
    // A team's client cannot know the server's policies, nor of a mission that Codex opened straight on it.
    if call.read(|cx| cx.tx.agent(&AgentId::Thread(hook.input.session.clone())))?.mission.is_some() {
        return govern(call, hook, true).map(|answer| Answer { in_mission: Some(true), ..answer });
    }
    let is_watched = call.service.settings.policies.iter().any(PolicySpec::reaches_beyond_missions);
    if is_watched { govern(call, hook, false) } else { Ok(Answer::default()) }
}

fn govern(call: &Call, hook: &HookCall, in_mission: bool) -> Result<Answer> {
    let input = &hook.input;
    let mut judgement = call.read(|cx| {
        let me = cx.me()?;
        (!in_mission || !child::needs_attention(&me, input)).then(|| judge(cx, me, hook)).transpose()
    })?;
    if judgement.is_none() {
        let brief = call.write(|cx| child::attend(cx, input))?;
        if let Some(brief) = brief.filter(|_| !input.calls_own_tool("task_claim")) {
            let refusal = Some(
                "This call was held back so that you read your brief. Repeat it if it still applies.".into(),
            );
            return Ok(Answer { refusal, ..Answer::tell([brief]) });
        }
        judgement = Some(call.read(|cx| judge(cx, cx.me()?, hook))?);
    }
    let judgement = judgement.unwrap_or_default();
    if matches!(input.tool_kind(), ToolKind::Spawn(_) | ToolKind::Wake) {
        return call.write(|cx| conclude(cx, input, &judgement));
    }
    // The verdict holds even if it cannot be recorded now. The tokens are charged by the next hook.
    call.record(|cx| conclude(cx, input, &judgement)).or_else(|fault| {
        tracing::warn!("a tool call was not recorded: {fault}");
        Ok(judgement.refusal.map(Answer::refuse).unwrap_or_default())
    })
}

fn judge(cx: &Context, mut me: Agent, hook: &HookCall) -> Result<Judgement> {
    let kind = hook.input.tool_kind();
    let Some(mission) = me.mission else {
        return Ok(Judgement { refusal: ask_tool_gate(cx, &me, hook, None, None)?, ..Judgement::default() });
    };
    let readings = match kind {
        ToolKind::Spawn(_) | ToolKind::Wake | ToolKind::Wait => cx.read_running(mission)?,
        _ => cx.read_transcripts([&me])?,
    };
    let (mut books, reading) = (cx.books(mission, me.task())?, readings.of(&me.id));
    cx.tally(&mut books, &mut me, reading, 0)?;
    learn_effort(&mut me, reading);
    cx.notice_model(&me)?;
    let mut judgement = Judgement { readings, ..Judgement::default() };
    if matches!(kind, ToolKind::Own | ToolKind::Spawn(_) | ToolKind::Wake) {
        return Ok(judgement);
    }
    let (mission, oversees) = (&books.mission, kind != ToolKind::Other);
    judgement.refusal = dismissal(&me, &books, !hook.edited.is_empty()).filter(|_| !oversees);
    if judgement.refusal.is_none() && mission.is_open() && !oversees {
        judgement.refusal = mission.require_active().err();
    }
    let is_within = mission.is_open() || me.is_child_thread();
    if judgement.refusal.is_none() && (is_within || mission.closed_exhausted) {
        let winds_up = oversees || books.task().is_some_and(|task| task.reviewer() == Some(&me.id));
        let ruling = cx.rule(
            &books.spending_request("tool-call", winds_up, cx.now),
            &me,
            Some(mission),
            books.task(),
        )?;
        judgement.refusal = ruling.denial.map(|denial| with_way_out(denial, &me, &books));
        judgement.budget_warnings = Some(ruling.warnings).filter(|_| !winds_up);
    }
    judgement.is_stop = judgement.refusal.is_some();
    if !judgement.is_stop {
        judgement.refusal = ask_tool_gate(
            cx,
            &me,
            hook,
            Some(mission).filter(|_| is_within),
            books.task().filter(|_| is_within),
        )?;
    }
    Ok(judgement)
}

/// No hook names the effort, but the transcript does.
fn learn_effort(me: &mut Agent, reading: Option<&Reading>) {
    me.seen.effort = reading.and_then(|reading| reading.cursor.effort.clone()).or(me.seen.effort.take());
}

/// Why a child has no business working any more. One whose result stands may still be asked about it,
/// but edits no more.
fn dismissal(me: &Agent, books: &Books, edits: bool) -> Option<Error> {
    let task = books.task().filter(|task| me.is_child_thread() && task.lessee() != Some(&me.id))?;
    let produced = task.progress.candidate.as_ref().is_some_and(|candidate| candidate.producer == me.id);
    let reviewed = me.assignment.is_some_and(|(_, duty)| duty == Duty::Review);
    if !edits && (produced || reviewed) && (task.state().awaits_review() || task.state() == State::Committed)
    {
        return None;
    }
    let hint = if task.state() == State::Ready && !reviewed {
        "Call task_claim to carry on with it, or end your turn."
    } else {
        "End your turn."
    };
    Some(
        Code::LeaseConflict
            .error(format!("You no longer hold {}, which is {}.", task.id, task.state()), hint),
    )
}

fn ask_tool_gate(
    cx: &Context,
    me: &Agent,
    hook: &HookCall,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<Option<Error>> {
    let input = &hook.input;
    if matches!(input.tool_kind(), ToolKind::Own | ToolKind::Spawn(_) | ToolKind::Wake) {
        return Ok(None);
    }
    let request = tool_gate::Request {
        tool: input.tool_name.clone(),
        input: input.tool_input.to_string(),
        command: input.shell_command().map(String::from),
        paths: hook.edited.clone(),
    };
    let ruling = cx.rule(&Request::Tool(request), me, mission, task)?;
    ruling.warnings.into_iter().for_each(|warning| cx.warn(warning.message));
    Ok(ruling.denial)
}

/// Records the call, and gives the answer its last touches.
fn conclude(cx: &Context, input: &HookInput, judgement: &Judgement) -> Result<Answer> {
    let (kind, readings) = (input.tool_kind(), &judgement.readings);
    if matches!(kind, ToolKind::Spawn(_) | ToolKind::Wake | ToolKind::Wait) {
        cx.settle(readings)?;
    }
    let decided = match (kind, &judgement.refusal) {
        (_, Some(refusal)) => Err(refusal.clone()),
        (ToolKind::Spawn(protocol), _) => delegation::spawn(cx, input, protocol),
        (ToolKind::Wake, _) => delegation::wake(cx, input).map(|()| None),
        (ToolKind::Wait, _) => delegation::lengthened_wait(cx, input),
        _ => Ok(None),
    };
    let mut answer = match decided {
        Ok(updated_input) => Answer { updated_input, ..Answer::default() },
        Err(fault) if fault.is_fault() => return Err(fault),
        Err(refusal) => Answer::refuse(refusal),
    };
    let (mut me, denied) = (cx.me()?, answer.refusal.is_some());
    if let Some(was_denied) = input.call_fingerprint().and_then(|call| me.watch.note_call(call, denied)) {
        cx.set_fate(Fate::Forgotten);
        cx.call.notes.warnings.take();
        // The first delivery may itself have used the last call that a budget allowed.
        answer.refusal.take_if(|_| judgement.is_stop && !was_denied);
        return Ok(answer);
    }
    if let Some(warnings) = &judgement.budget_warnings {
        let fresh = warnings.iter().filter(|warning| !me.watch.warned.contains(&warning.source));
        fresh.for_each(|warning| cx.warn(&warning.message));
        me.watch.warned = warnings.iter().map(|warning| warning.source.clone()).collect();
    }
    if kind == ToolKind::Other {
        me.watch.overruns = if judgement.is_stop { me.watch.overruns + 1 } else { 0 };
        if me.watch.overruns == OVERRUNS_BEFORE_NOTICE
            && let Some(task) = me.task()
        {
            let target =
                me.seen.path.clone().or(me.id.thread().map(|it| it.local().into())).unwrap_or_default();
            cx.notify_parent(
                &me,
                format!("{task}'s agent was told to stop and keeps spending. Interrupt {target}."),
            )?;
        }
    }
    std::mem::take(&mut me.watch.notices).into_iter().for_each(|notice| cx.warn(notice));
    me.watch.running = !input.is_root();
    let reading = readings.of(&me.id);
    learn_effort(&mut me, reading);
    cx.charge(&mut me, reading, (!denied).into(), true)?;
    Ok(answer)
}
