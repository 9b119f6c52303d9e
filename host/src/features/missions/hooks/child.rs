//! Ties a thread to its task and briefs it: when it starts, when it is woken, and after a
//! compaction.

use crate::domain::{
    Action, Agent, AgentId, Duty, HookEvent, HookKind, HookVerdict, Result, State, Task,
    task_named_in,
};
use crate::engine::{Abort, Context};
use crate::features::approvals::edits;
use crate::features::missions::{claim, spawn_gates};
use crate::features::tasks::{authority, briefs, lifecycle};
use crate::protocol::{HookAnswer, HookCall};

/// A lost brief is sent again at most this often. Otherwise a client that cannot note what it has
/// received would have its calls held back for ever.
const MAX_BRIEF_REPEATS: u32 = 2;

pub struct Brief {
    pub text: String,
    /// Counts the thread's briefs from 1. Its client sends this back to show that the brief arrived.
    pub number: u32,
}

impl Brief {
    pub fn into_answer(self) -> HookAnswer {
        HookAnswer {
            brief: Some(self.number),
            ..HookVerdict::with_context([self.text]).into()
        }
    }
}

/// Whether the answer that carried the thread's last brief never reached its hook.
fn has_missed_brief(me: &Agent, hook: &HookCall) -> bool {
    // With hcx installed twice, a start is delivered twice at once, and neither hook knows of the other's brief.
    let is_past_start = matches!(
        hook.event.kind,
        HookKind::BeforeTool(_) | HookKind::Stop { .. }
    );
    is_past_start
        && hook.brief_received < me.hook_state.briefs
        && me.hook_state.brief_repeats < MAX_BRIEF_REPEATS
}

/// Whether [`update`] has anything to do. It is cheap, and lets most calls be judged on a snapshot.
pub fn needs_update(me: &Agent, hook: &HookCall) -> bool {
    let event = &hook.event;
    me.hook_state.has_answer
        || edits::is_due(me, event)
        || !event.is_root()
            && (!me.hook_state.enrolled
                || me.hook_state.woken
                || me.hook_state.compacted
                || has_missed_brief(me, hook))
}

/// Binds the caller to its task if it is new or has been woken, and returns its brief if it is due one.
pub fn update(cx: &Context, hook: &HookCall) -> Result<Option<Brief>, Abort> {
    if edits::is_due(&cx.me()?, &hook.event) {
        edits::record(cx)?;
    }
    let is_repeat = has_missed_brief(&cx.me()?, hook);
    let text = owed_brief(cx, &hook.event, is_repeat)?;
    let mut me = cx.me()?;
    if is_repeat {
        me.hook_state.brief_repeats += 1;
    } else if text.is_some() {
        me.hook_state.briefs += 1;
        me.hook_state.brief_repeats = 0;
    }
    cx.tx.save_agent(&me)?;
    Ok(text.map(|text| Brief {
        text,
        number: me.hook_state.briefs,
    }))
}

fn owed_brief(
    cx: &Context,
    event: &HookEvent,
    has_missed_brief: bool,
) -> Result<Option<String>, Abort> {
    let mut me = cx.me()?;
    me.hook_state.enrolled = !event.is_root();
    let woken = std::mem::take(&mut me.hook_state.woken);
    let lacks_brief = std::mem::take(&mut me.hook_state.compacted) || has_missed_brief;
    let has_answer = std::mem::take(&mut me.hook_state.has_answer);
    me.hook_state.running = !event.is_root();
    cx.tx.save_agent(&me)?;
    let Some((id, duty)) = me.assignment else {
        let Some(mut task) = spawned_for(cx, &me, event)? else {
            return Ok(None);
        };
        let duty = task.next_duty();
        // The thread is bound first, so that it is charged to the task even if its claim is
        // refused.
        claim::bind(cx, &mut me, &mut task, duty)?;
        return take_up(
            cx,
            task,
            duty,
            cx.conventions().briefs_in_prompt && !lacks_brief,
        );
    };
    let mut task = cx.tx.task(id)?;
    if woken && task.needed_duty() == Some(duty) {
        return take_up(cx, task, duty, false);
    }
    let holds = task.holder() == Some(&me.id);
    if woken && holds && task.state() == State::Blocked {
        lifecycle::advance(cx, &mut task, Action::Start)?;
    }
    Ok(match holds {
        true if lacks_brief => Some(briefs::for_task(cx, &task, duty)?),
        true if has_answer => briefs::of_answer(&task),
        _ => None,
    })
}

/// The task whose id opens the child's name, or its prompt under Codex's first protocol. None if
/// the thread that spawned it does not supervise that task.
fn spawned_for(cx: &Context, me: &Agent, event: &HookEvent) -> Result<Option<Task>> {
    let named = match (&me.seen.path, &event.kind) {
        (Some(path), _) => task_named_in(path),
        (None, HookKind::ChildPrompt { task }) => *task,
        _ => None,
    };
    let (Some(id), Some(spawner)) = (named, &me.seen.parent) else {
        return Ok(None);
    };
    let (Some(task), Some(mission)) = (cx.tx.find_task(id)?, authority::mission_around(cx, me)?)
    else {
        return Ok(None);
    };
    let is_theirs = task.mission == mission.id
        && authority::supervisors(cx, &mission, &task)?.contains(&AgentId::Thread(spawner.clone()));
    Ok(is_theirs.then_some(task))
}

/// Claims and starts the task. A host cannot be told to stop the thread, so a refusal becomes its brief.
fn take_up(
    cx: &Context,
    mut task: Task,
    duty: Duty,
    has_brief: bool,
) -> Result<Option<String>, Abort> {
    let claim = || {
        spawn_gates::take_up(cx, &mut task, duty)?;
        Ok((!has_brief)
            .then(|| briefs::for_task(cx, &task, duty))
            .transpose()?)
    };
    match cx.attempt(claim)? {
        Err(refusal) if !refusal.is_fault() => Ok(Some(format!(
            "hcx gave you no task: {} Say so, and end your turn.",
            refusal.message
        ))),
        outcome => Ok(outcome?),
    }
}

pub fn lose_brief(cx: &Context) -> Result<()> {
    let mut me = cx.me()?;
    me.hook_state.compacted = me.assignment.is_some();
    cx.tx.save_agent(&me)
}
