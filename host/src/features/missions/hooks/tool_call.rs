//! PreToolUse: the one hook that runs before every tool call of every agent.

use super::{child, delegation};
use crate::config::PolicySpec;
use crate::domain::{
    AccountChain, Agent, AgentId, Code, Decision, Duty, Error, Execution, HookVerdict, Mission,
    MissionState, Reading, Result, State, Step, Task, ToolAction, ToolCall,
};
use crate::engine::{Abort, Call, CommitMode, Context, catch};
use crate::features::gates;
use crate::features::limits::spending::with_way_out;
use crate::features::limits::{accounts, metering, uncounted};
use crate::features::tasks::effort;
use crate::policy::v1::tool_gate;
use crate::policy::{Request, Warning};
use crate::protocol::queries::Readings;
use crate::protocol::{HookAnswer, HookCall, ThreadLimits};

/// A child that is denied this many calls in a row is not going to stop by itself.
const OVERRUNS_BEFORE_NOTICE: u32 = 2;

/// What was decided on a snapshot, before the write lock is taken.
#[derive(Default)]
struct Judgement {
    readings: Readings,
    refusal: Option<Error>,
    /// The refusal is a budget's or a pause's.
    is_stop: bool,
    /// Whether a limit or a pause covers the caller.
    is_limited: bool,
    /// The budget policies' warnings that the caller has not had yet.
    budget_warnings: Vec<Warning>,
    /// The sources of all their answers that stop nothing. None if the gate was not asked about new work.
    budget_advice: Option<Vec<String>>,
}

impl Judgement {
    fn limits(&self) -> ThreadLimits {
        let stop = self
            .refusal
            .as_ref()
            .filter(|_| self.is_stop)
            .map(Error::to_string);
        ThreadLimits {
            is_limited: self.is_limited,
            stop,
        }
    }
}

pub fn before(call: &Call, hook: &HookCall, tool: &ToolCall) -> Result<HookAnswer, Abort> {
    if hook.marked || call.request.token.is_none() {
        return govern(call, hook, tool, hook.marked);
    }
    // A team's client cannot know the server's policies, nor of a mission that Codex opened straight on it.
    if call
        .read(|cx| Ok(cx.tx.agent(&AgentId::Thread(hook.event.session.clone()))?))?
        .mission
        .is_some()
    {
        return govern(call, hook, tool, true).map(|answer| HookAnswer {
            in_mission: Some(true),
            ..answer
        });
    }
    let is_watched = call
        .service
        .settings
        .policies
        .iter()
        .any(PolicySpec::reaches_beyond_missions);
    if is_watched {
        govern(call, hook, tool, false)
    } else {
        Ok(HookAnswer::default())
    }
}

fn govern(
    call: &Call,
    hook: &HookCall,
    tool: &ToolCall,
    in_mission: bool,
) -> Result<HookAnswer, Abort> {
    let may_attend = in_mission && tool.execution != Execution::DryRun;
    let mut judgement = call.read(|cx| {
        let me = cx.me()?;
        if may_attend && child::needs_attention(&me, hook) {
            Ok(None)
        } else {
            Ok(judge(cx, me, hook, tool).map(Some)?)
        }
    })?;
    if judgement.is_none() {
        let brief = call.write(|cx| child::attend(cx, hook))?;
        if let Some(brief) = brief {
            // The reply to `task_claim` is a brief too.
            if hook.event.calls_own_tool("task_claim") {
                return Ok(HookAnswer {
                    brief: Some(brief.number),
                    ..govern(call, hook, tool, false)?
                });
            }
            let mut answer = brief.into_answer();
            answer.verdict.refusal = Some(
                "This call was held back so that you read your brief. Repeat it if it still applies.".into(),
            );
            return Ok(answer);
        }
        judgement = Some(call.read(|cx| judge(cx, cx.me()?, hook, tool))?);
    }
    let judgement = judgement.unwrap_or_default();
    let answer = if tool.action.delegates() {
        call.write(|cx| Ok(conclude(cx, hook, tool, &judgement)?))?
    } else {
        // The verdict holds even if it cannot be recorded now. The client keeps the count, and the tokens are
        // charged by a later hook.
        catch(call.record(|cx| Ok(conclude(cx, hook, tool, &judgement)?)))?.unwrap_or_else(
            |error| HookAnswer {
                unrecorded: error.is_fault().then_some(error),
                ..judgement
                    .refusal
                    .as_ref()
                    .map(HookVerdict::refuse)
                    .unwrap_or_default()
                    .into()
            },
        )
    };
    Ok(HookAnswer {
        limits: hook.marked.then(|| judgement.limits()),
        ..answer
    })
}

/// Before these calls the transcripts of all running children are read, to learn which of them have died.
fn concerns_children(tool: &ToolCall) -> bool {
    tool.action.delegates() || tool.action == ToolAction::Wait
}

fn judge(
    cx: &Context,
    mut me: Agent,
    hook: &HookCall,
    tool: &ToolCall,
) -> Result<Judgement, Abort> {
    let Some(mission) = me.mission else {
        return Ok(Judgement {
            refusal: ask_tool_gate(cx, &me, tool, None, None)?,
            ..Judgement::default()
        });
    };
    let reads_all = concerns_children(tool) || !hook.uncounted.is_empty();
    let readings = if reads_all {
        metering::read_running(cx, mission)?
    } else {
        metering::read_transcripts(cx, [&me])?
    };
    let (mut accounts, reading) = (
        cx.tx.account_chain(mission, me.task())?,
        readings.of(&me.id),
    );
    metering::compute_charges(cx, &mut accounts, &mut me, reading, 0)?;
    uncounted::add_to(cx, &mut accounts, hook, &readings)?;
    learn_effort(&mut me, reading);
    effort::notice_model(cx, &me)?;
    let is_limited = accounts.has_a_limit() || accounts.mission.state == MissionState::Paused;
    let mut judgement = Judgement {
        readings,
        is_limited,
        ..Judgement::default()
    };
    if !tool.action.meets_tool_gate() {
        return Ok(judgement);
    }
    let (mission, oversees) = (
        &accounts.mission,
        !matches!(tool.action, ToolAction::Work { .. }),
    );
    judgement.refusal =
        dismissal(&me, &accounts, !tool.action.edits().is_empty()).filter(|_| !oversees);
    if judgement.refusal.is_none() && mission.is_open() && !oversees {
        judgement.refusal = mission.require_active().err();
    }
    let is_within = mission.is_open() || me.is_child_thread();
    // The call around it may have been the last that the budget allowed.
    let is_paid_for = tool.execution == Execution::PartOfEarlierCall;
    if judgement.refusal.is_none() && !is_paid_for && (is_within || mission.closed_exhausted) {
        let winds_up = oversees
            || accounts
                .task()
                .is_some_and(|task| task.reviewer() == Some(&me.id));
        let request = accounts::spending_request(&accounts, Step::ToolCall, winds_up, cx.now);
        let mut ruling = gates::rule_unrecorded(cx, &request, &me, Some(mission), accounts.task())?;
        judgement.refusal = ruling
            .denial
            .map(|denial| with_way_out(denial, &me, &accounts));
        if !winds_up {
            ruling
                .warnings
                .retain(|warning| !me.hook_state.warned.contains(&warning.source));
            judgement.budget_warnings = ruling.warnings;
            judgement.budget_advice = Some(
                ruling
                    .decisions
                    .iter()
                    .filter_map(Decision::advisory_source)
                    .collect(),
            );
        }
        // Past 80% of a limit every call draws the same warning, which is worth storing only once.
        for decision in &mut ruling.decisions {
            if decision
                .advisory_source()
                .is_some_and(|source| me.hook_state.warned.contains(&source))
            {
                decision.inputs = None;
            }
        }
        cx.call
            .note_decisions(std::mem::take(&mut ruling.decisions));
    }
    judgement.is_stop = judgement.refusal.is_some();
    if !judgement.is_stop {
        judgement.refusal = ask_tool_gate(
            cx,
            &me,
            tool,
            Some(mission).filter(|_| is_within),
            accounts.task().filter(|_| is_within),
        )?;
    }
    Ok(judgement)
}

/// No hook names the effort, but the transcript does.
fn learn_effort(me: &mut Agent, reading: Option<&Reading>) {
    me.seen.effort = reading
        .and_then(|reading| reading.cursor.effort.clone())
        .or(me.seen.effort.take());
}

/// Why a child has no business working any more. One whose result stands may still be asked about it,
/// but edits no more.
fn dismissal(me: &Agent, accounts: &AccountChain, edits: bool) -> Option<Error> {
    let task = accounts
        .task()
        .filter(|task| me.is_child_thread() && task.holder() != Some(&me.id))?;
    let produced = task
        .progress
        .candidate
        .as_ref()
        .is_some_and(|candidate| candidate.producer == me.id);
    let reviewed = me.assignment.is_some_and(|(_, duty)| duty == Duty::Review);
    if !edits
        && (produced || reviewed)
        && (task.state().awaits_review() || task.state() == State::Committed)
    {
        return None;
    }
    let hint = if task.state() == State::Ready && !reviewed {
        "Call task_claim to carry on with it, or end your turn."
    } else {
        "End your turn."
    };
    Some(Code::LeaseConflict.error(
        format!("You no longer hold {}, which is {}.", task.id, task.state()),
        hint,
    ))
}

fn ask_tool_gate(
    cx: &Context,
    me: &Agent,
    tool: &ToolCall,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<Option<Error>> {
    if !tool.action.meets_tool_gate() {
        return Ok(None);
    }
    let request = tool_gate::Request {
        tool: tool.name.clone(),
        input: tool
            .input
            .as_ref()
            .map_or("{}".into(), |input| input.json.clone()),
        command: tool.input.as_ref().and_then(|input| input.command.clone()),
        paths: tool.action.edits().to_vec(),
    };
    let ruling = gates::rule(cx, &Request::Tool(request), me, mission, task)?;
    ruling
        .warnings
        .into_iter()
        .for_each(|warning| cx.warn(warning.message));
    Ok(ruling.denial)
}

/// Records the call, and gives the answer its last touches.
fn conclude(
    cx: &Context,
    hook: &HookCall,
    tool: &ToolCall,
    judgement: &Judgement,
) -> Result<HookAnswer> {
    let readings = &judgement.readings;
    if concerns_children(tool) {
        metering::charge_readings(cx, readings)?;
    }
    let decided = match (&tool.action, &judgement.refusal) {
        (_, Some(refusal)) => Err(refusal.clone()),
        (ToolAction::Spawn(request), _) => delegation::spawn(cx, request),
        (ToolAction::Wake { target }, _) => delegation::wake(cx, target.as_ref()).map(|()| None),
        (ToolAction::Wait, _) => delegation::lengthened_wait(cx),
        _ => Ok(None),
    };
    let mut answer = HookAnswer::from(match decided {
        Ok(rewrite) => HookVerdict {
            rewrite,
            ..HookVerdict::default()
        },
        Err(fault) if fault.is_fault() => return Err(fault),
        Err(refusal) => HookVerdict::refuse(refusal),
    });
    let (mut me, denied) = (cx.me()?, answer.verdict.refusal.is_some());
    let earlier_denial = match tool.execution {
        Execution::DryRun => Some(denied),
        _ => tool
            .fingerprint
            .and_then(|call| me.hook_state.note_call(call, denied)),
    };
    if let Some(was_denied) = earlier_denial {
        cx.set_commit_mode(CommitMode::Never);
        cx.call.take_warnings();
        // The first delivery may itself have used the last call that a budget allowed.
        answer
            .verdict
            .refusal
            .take_if(|_| judgement.is_stop && !was_denied);
        return Ok(answer);
    }
    if let Some(advice) = &judgement.budget_advice {
        let fresh = judgement
            .budget_warnings
            .iter()
            .filter(|warning| !me.hook_state.warned.contains(&warning.source));
        fresh.for_each(|warning| cx.warn(&warning.message));
        me.hook_state.warned = advice.clone();
    }
    if matches!(tool.action, ToolAction::Work { .. }) {
        me.hook_state.overruns = if judgement.is_stop {
            me.hook_state.overruns + 1
        } else {
            0
        };
        if me.hook_state.overruns == OVERRUNS_BEFORE_NOTICE
            && let Some(task) = me.task()
        {
            let target = me
                .seen
                .path
                .clone()
                .or(me.id.thread().map(|it| it.local().into()))
                .unwrap_or_default();
            metering::notify_parent(
                cx,
                &me,
                format!("{task}'s agent was told to stop and keeps spending. Interrupt {target}."),
            )?;
        }
    }
    std::mem::take(&mut me.hook_state.notices)
        .into_iter()
        .for_each(|notice| cx.warn(notice));
    me.hook_state.running = !hook.event.is_root();
    let reading = readings.of(&me.id);
    learn_effort(&mut me, reading);
    let is_counted = !denied && tool.execution == Execution::Normal;
    metering::charge(cx, &mut me, reading, is_counted.into(), true)?;
    Ok(answer)
}
