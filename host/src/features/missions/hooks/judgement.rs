//! Judges a tool call on a snapshot of the ledger, before the write lock is taken.

use crate::domain::{
    AccountChain, Agent, Code, Duty, Error, Execution, Mission, MissionId, MissionState,
    ProjectPath, Reading, Result, State, StopCause, Task, ToolAction, ToolCall,
};
use crate::engine::{Abort, Context};
use crate::features::gates::{self, asking::Ask};
use crate::features::limits::hooks::BudgetRuling;
use crate::features::limits::{self, loops, metering, notices, uncounted};
use crate::features::tasks::effort;
use crate::policy::Request;
use crate::policy::v1::tool_gate;
use crate::protocol::queries::Readings;
use crate::protocol::{HookCall, ThreadLimits};

#[derive(Default)]
pub struct Judgement {
    /// What the transcripts held when the call was judged. It is charged when the call is recorded.
    pub readings: Readings,
    pub refusal: Option<Error>,
    /// Whether the refusal tells the caller to stop: for a limit, a pause, a loop, or a task that it has lost.
    pub is_stop: bool,
    /// Whether a limit or a pause covers the caller.
    is_limited: bool,
    pub budget: BudgetRuling,
    pub loop_warning: Option<String>,
    /// Present if a person may lift the refusal. Whether they have is settled under the write lock.
    pub ask: Option<Ask>,
    /// The files that the call patches, as the policies were shown them.
    pub edits: Vec<String>,
}

impl Judgement {
    fn ask_tool_gate(
        &mut self,
        cx: &Context,
        me: &Agent,
        tool: &ToolCall,
        mission: Option<&Mission>,
        task: Option<&Task>,
    ) -> Result<()> {
        if !tool.action.meets_tool_gate() {
            return Ok(());
        }
        let request = tool_gate::Request {
            tool: tool.name.clone(),
            input: tool
                .input
                .as_ref()
                .map_or("{}".into(), |input| input.json.clone()),
            command: tool.input.as_ref().and_then(|input| input.command.clone()),
            paths: tool
                .action
                .edits()
                .iter()
                .map(|path| in_workspace(cx, task, path))
                .collect(),
        };
        self.edits = request.paths.clone();
        let request = Request::Tool(request);
        let repetition = loops::repetition(&loops::activity(cx, me)?);
        let ruling = gates::rule_with(cx, &request, me, mission, task, |facts| {
            facts.repetition = repetition
        })?;
        let folder = tool
            .input
            .as_ref()
            .and_then(|input| input.folder.as_deref());
        self.ask = Ask::of(cx, &request, &ruling.asks, mission, task)?
            .map(|ask| ask.in_folder(cx, folder));
        cx.pending.note_decisions(ruling.decisions);
        for warning in ruling.warnings {
            if loops::is_about_a_loop(&warning) {
                self.loop_warning = Some(warning.message);
            } else {
                cx.warn(warning.message);
            }
        }
        self.is_stop = ruling.denial.as_ref().is_some_and(loops::is_for_a_loop);
        self.refusal = ruling.denial;
        Ok(())
    }

    /// The stops that only a tool call can show. A limit or a pause is seen in the ledger itself.
    pub fn lasting_refusal(&self) -> Option<(StopCause, String)> {
        let refusal = self.refusal.as_ref()?;
        let cause = match refusal.code {
            _ if self.is_for_a_loop() => StopCause::Loop,
            Code::LeaseConflict => StopCause::LostTask,
            _ => return None,
        };
        Some((cause, notices::first_sentence(&refusal.message)))
    }

    pub fn is_for_a_loop(&self) -> bool {
        self.refusal.as_ref().is_some_and(loops::is_for_a_loop)
    }

    /// What the client is to remember, in case the ledger cannot be asked about the next call.
    pub fn limits(&self) -> ThreadLimits {
        // A loop stops only the calls that repeat, which a client cannot tell from others.
        let stop = if self.is_stop && !self.is_for_a_loop() {
            self.refusal.as_ref().map(Error::to_string)
        } else {
            None
        };
        ThreadLimits {
            is_limited: self.is_limited,
            stop,
        }
    }
}

/// A client gives a patch's paths from the root of its own worktree. For a task with a workspace they start there instead,
/// and a path in the main tree becomes absolute, as any path outside does.
fn in_workspace(cx: &Context, task: Option<&Task>, path: &str) -> String {
    let (Some(workspace), Some(own)) = (
        task.and_then(|task| task.workspace.as_ref()),
        &cx.caller.workplace,
    ) else {
        return path.into();
    };
    let absolute = own.root.join(path);
    ProjectPath::within(&workspace.root, &absolute).map_or_else(
        || absolute.display().to_string(),
        |inside| inside.to_string(),
    )
}

/// Tries the reasons to refuse a call in order: the host's own rules, then the budget, then the tool policies.
pub fn judge(
    cx: &Context,
    mut me: Agent,
    hook: &HookCall,
    tool: &ToolCall,
) -> Result<Judgement, Abort> {
    let Some(mission) = me.mission else {
        let mut judgement = Judgement::default();
        judgement.ask_tool_gate(cx, &me, tool, None, None)?;
        return Ok(judgement);
    };
    let (chain, readings) = accounts_as_of_now(cx, &mut me, mission, hook, tool)?;
    learn_effort(&mut me, readings.of(&cx.caller.id));
    effort::notice_model(cx, &me)?;

    let is_limited = chain.has_a_limit() || chain.mission.state == MissionState::Paused;
    let mut judgement = Judgement {
        readings,
        is_limited,
        ..Judgement::default()
    };
    if !tool.action.meets_tool_gate() {
        return Ok(judgement);
    }

    // A child stays under its mission's rules after the mission has closed. The director does not.
    let is_bound = chain.mission.is_open() || me.is_child_thread();
    judgement.refusal = refusal_of_work(&me, &chain, tool);
    // The patch inside a shell call was paid for with that call, which may have been the last that the budget allowed.
    let must_pay = tool.execution != Execution::PartOfEarlierCall
        && (is_bound || chain.mission.closed_exhausted);
    if judgement.refusal.is_none() && must_pay {
        judgement.budget = limits::hooks::judge(cx, &me, &chain, winds_up(&me, &chain, tool))?;
        judgement.refusal = judgement.budget.denial.take();
    }
    judgement.is_stop = judgement.refusal.is_some();
    if !judgement.is_stop {
        let (mission, task) = match is_bound {
            true => (Some(&chain.mission), chain.task()),
            false => (None, None),
        };
        judgement.ask_tool_gate(cx, &me, tool, mission, task)?;
    }
    Ok(judgement)
}

/// The caller's accounts, with what the ledger does not hold yet added in memory.
fn accounts_as_of_now(
    cx: &Context,
    me: &mut Agent,
    mission: MissionId,
    hook: &HookCall,
    tool: &ToolCall,
) -> Result<(AccountChain, Readings), Abort> {
    let readings = if concerns_children(tool) || !hook.uncounted.is_empty() {
        metering::read_running(cx, mission)?
    } else {
        metering::read_transcripts(cx, [&*me])?
    };
    let mut chain = cx.tx.account_chain(mission, me.task())?;
    metering::compute_charges(cx, &mut chain, me, readings.of(&cx.caller.id), 0)?;
    uncounted::add_to(cx, &mut chain, hook, &readings)?;
    Ok((chain, readings))
}

/// The host's own reasons to refuse work: the caller has lost its task, or the mission is paused.
fn refusal_of_work(me: &Agent, chain: &AccountChain, tool: &ToolCall) -> Option<Error> {
    let ToolAction::Work { edits } = &tool.action else {
        return None;
    };
    if let Some(refusal) = lost_task(me, chain, !edits.is_empty()) {
        return Some(refusal);
    }
    if chain.mission.is_open() {
        chain.mission.require_active().err()
    } else {
        None
    }
}

/// Waiting for children, interrupting them and reviewing a result all bring work to an end.
fn winds_up(me: &Agent, chain: &AccountChain, tool: &ToolCall) -> bool {
    let is_reviewer = chain
        .task()
        .is_some_and(|task| task.reviewer() == Some(&me.id));
    is_reviewer || !matches!(tool.action, ToolAction::Work { .. })
}

/// Whether the transcripts of all running children are read before this call, to learn which of
/// them have died.
pub fn concerns_children(tool: &ToolCall) -> bool {
    tool.action.delegates() || tool.action == ToolAction::Wait
}

/// Takes the thread's effort from its transcript, since no hook event names it.
pub fn learn_effort(me: &mut Agent, reading: Option<&Reading>) {
    me.seen.effort = reading
        .and_then(|reading| reading.cursor.effort.clone())
        .or(me.seen.effort.take());
}

/// The refusal for a child that no longer holds its task. One that produced or reviewed the
/// standing result may still read and run things, to answer questions about it, but may not edit.
fn lost_task(me: &Agent, accounts: &AccountChain, edits: bool) -> Option<Error> {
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
