//! Judges a tool call on a snapshot of the ledger, before the write lock is taken.

use crate::domain::{
    AccountChain, Agent, COPIES_FOLDER, Code, Duty, Error, ExactCommand, Execution, HookState,
    Mission, ProjectPath, Result, State, StopCause, Task, ToolAction, ToolCall, around_copy,
};
use crate::engine::Context;
use crate::features::gates::ask_person::Ask;
use crate::features::gates::{self};
use crate::features::limits::loops;
use crate::features::limits::standing::first_sentence;
use crate::features::limits::thread::Thread;
use crate::features::limits::tool_calls::{self, BudgetRuling};
use crate::features::tasks::effort;
use crate::policy::Request;
use crate::policy::v1::tool_gate;
use crate::protocol::ThreadLimits;

#[derive(Default)]
pub struct Judgement {
    /// Whether the call is a dry run, or has been delivered before. It is then answered, and leaves no trace.
    pub is_repeat: bool,
    /// Whether it is a call for work, which is all that a stop denies.
    is_work: bool,
    /// Whether an earlier delivery of it was let through.
    was_allowed: bool,
    pub in_mission: bool,
    pub refusal: Option<Error>,
    /// Whether the refusal tells the caller to stop: for a limit, a pause, a loop, or a task that it has lost.
    pub is_stop: bool,
    /// Whether a limit or a pause covers the caller.
    is_limited: bool,
    pub budget: BudgetRuling,
    pub loop_warning: Option<String>,
    /// Present if a person may lift the refusal. Whether they have is settled under the write lock.
    pub ask: Option<Ask>,
    /// The private copy that the call is to work in.
    pub copy: Option<std::path::PathBuf>,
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
                .map(|path| in_workspace(cx, me, task, path))
                .collect(),
        };
        self.edits = request.paths.clone();
        self.copy = copy_of(cx, me, task).map(Into::into);
        let request = Request::Tool(request);
        let repetition = loops::repetition(me, tool.unwritten.as_ref());
        let exact = tool.input.as_ref().and_then(ExactCommand::of);
        let ruling = gates::rule_with(cx, &request, me, mission, task, |facts| {
            facts.repetition = repetition;
            facts.is_always_approved = exact.as_ref().is_some_and(|it| {
                !cx.settings.always.is_empty() && cx.settings.always.contains(&it.redacted())
            });
            if let Some(input) = &tool.input {
                (facts.place, facts.unsaved_paths) = (input.place.clone(), input.unsaved.clone());
            }
        })?;
        let folder = tool
            .input
            .as_ref()
            .and_then(|input| input.folder.as_deref());
        self.ask = Ask::of(cx, &request, &ruling.asks, mission, task)?.map(|ask| {
            ask.in_folder(cx, folder).rememberable_as(
                exact.filter(|_| !ruling.has_binding_ask && cx.request.token.is_none()),
            )
        });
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

    pub fn has_allowed_work(&self) -> bool {
        self.is_work && (self.refusal.is_none() || self.was_allowed)
    }

    /// Remembers whether the thread has been told to stop.
    pub fn note_on(&self, state: &mut HookState) {
        if self.is_repeat {
            return;
        }
        if self.is_work || self.refusal.is_none() {
            state.refused_for = self.lasting_refusal();
        }
        if self.is_work {
            state.overruns = if self.is_stop { state.overruns + 1 } else { 0 };
            state.grace.take_if(|_| !self.is_stop);
        }
    }

    /// The stops that only a tool call can show. A limit or a pause is seen in the ledger itself.
    fn lasting_refusal(&self) -> Option<(StopCause, String)> {
        let refusal = self.refusal.as_ref()?;
        let cause = match refusal.code {
            _ if self.is_for_a_loop() => StopCause::Loop,
            Code::LeaseConflict => StopCause::LostTask,
            _ => return None,
        };
        Some((cause, first_sentence(&refusal.message)))
    }

    pub fn is_for_a_loop(&self) -> bool {
        self.refusal.as_ref().is_some_and(loops::is_for_a_loop)
    }

    /// What the client is to remember, in case the ledger cannot be asked about the next call.
    pub fn limits(&self) -> Option<ThreadLimits> {
        // A loop stops only the calls that repeat, which a client cannot tell from others.
        let stop = if self.is_stop && !self.is_for_a_loop() {
            self.refusal.as_ref().map(Error::to_string)
        } else {
            None
        };
        self.in_mission.then_some(ThreadLimits {
            is_limited: self.is_limited,
            stop,
        })
    }
}

/// A client gives a patch's paths from the root of its own worktree. For a task with a workspace they start there instead,
/// and a path in the main tree becomes absolute, as any path outside does.
fn in_workspace(cx: &Context, me: &Agent, task: Option<&Task>, path: &str) -> String {
    // Such a path is sent to the same place in the copy.
    if copy_of(cx, me, task).is_some() && !path.starts_with(COPIES_FOLDER) {
        return path.into();
    }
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

/// The private copy of the caller's worktree that its task works in. Its children work there too.
fn copy_of<'a>(cx: &Context, me: &Agent, task: Option<&'a Task>) -> Option<&'a std::path::Path> {
    let task = task.filter(|task| {
        task.state().is_live() && (me.is_child_thread() || task.holder() == Some(&me.id))
    })?;
    let root = &task.workspace.as_ref()?.root;
    (around_copy(root)? == cx.caller.workplace.as_ref()?.root).then_some(root)
}

/// Tries the reasons to refuse a call in order: the host's own rules, then the budget, then the tool policies.
pub fn judge(
    cx: &Context,
    thread: &Thread,
    tool: &ToolCall,
    in_mission: bool,
) -> Result<Judgement> {
    let me = &thread.me;
    let was_denied = me.hook_state.was_denied(tool.fingerprint);
    let mut judgement = Judgement {
        is_repeat: was_denied.is_some() || tool.execution == Execution::DryRun,
        is_work: matches!(tool.action, ToolAction::Work { .. }),
        was_allowed: was_denied == Some(false),
        in_mission,
        is_limited: thread.is_limited(),
        ..Judgement::default()
    };
    let Some(chain) = &thread.accounts.chain else {
        judgement.ask_tool_gate(cx, me, tool, None, None)?;
        return Ok(judgement);
    };
    effort::notice_model(cx, me)?;
    if !tool.action.meets_tool_gate() {
        return Ok(judgement);
    }

    // A child stays under its mission's rules after the mission has closed. The director does not.
    let is_bound = chain.mission.is_open() || me.is_child_thread();
    judgement.refusal = refusal_of_work(me, chain, tool);
    // The patch inside a shell call was paid for with that call, which may have been the last that the budget allowed.
    let must_pay = tool.execution != Execution::PartOfEarlierCall
        && (is_bound || chain.mission.closed_exhausted);
    if judgement.refusal.is_none() && must_pay {
        judgement.budget = tool_calls::judge(cx, me, chain, winds_up(me, chain, tool))?;
        judgement.refusal = judgement.budget.denial.take();
    }
    judgement.is_stop = judgement.refusal.is_some();
    if !judgement.is_stop {
        let (mission, task) = match is_bound {
            true => (Some(&chain.mission), chain.task()),
            false => (None, None),
        };
        judgement.ask_tool_gate(cx, me, tool, mission, task)?;
    }
    Ok(judgement)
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
