//! A parent's calls about its children: spawning, waking and waiting.

use serde_json::json;

use crate::config::Extent;
use crate::domain::{
    Agent, AgentId, ChildRef, Code, Duty, EventKind, Mission, Result, Rewrite, SpawnRequest, State,
    Step, Subject, Task, ThreadInfo, Timestamp, text,
};
use crate::engine::Context;
use crate::features::gates;
use crate::features::limits::{metering, spending};
use crate::features::missions::spawn_gates;
use crate::features::tasks::effort::{self, effort_request};
use crate::features::tasks::{authority, briefs, views};

/// Codex ends a wait as soon as a child reports, so a long one delays nothing. A child that is held cannot report, and
/// its parent hears of that only when the wait ends, which must be within five minutes.
const LONG_WAIT_MS: u64 = 290_000;
/// A spawned child that has not claimed its task within this time is taken to have failed to start.
const START_SECONDS: u32 = 120;

/// Judges a spawn, and in a mission returns what its arguments must be.
pub fn spawn(cx: &Context, request: &SpawnRequest) -> Result<Option<Rewrite>> {
    let me = cx.me()?;
    let Some(mission) = spawn_gates::governing_mission(cx, &me)? else {
        spending::require_no_lasting_stop(cx, &me)?;
        let asked = ThreadInfo {
            model: request.model.clone(),
            effort: request.effort.clone(),
            ..ThreadInfo::default()
        };
        return spawn_gates::ask_out_of_mission(cx, &me, request.profile.as_deref(), &asked)
            .map(|()| None);
    };
    let (task, duty) = match match_task(cx, &mission, request) {
        Err(refusal) if !refusal.is_fault() => {
            let task = request
                .task
                .map(|id| cx.tx.find_task(id))
                .transpose()?
                .flatten()
                .filter(|it| it.mission == mission.id);
            let subject = Subject {
                mission: Some(mission.id),
                task: task.map(|task| task.id),
            };
            cx.log(
                subject,
                EventKind::SpawnDenied,
                json!({ "text": refusal.message }),
            )?;
            return Err(refusal);
        }
        matched => matched?,
    };
    let asked = spawn_gates::ask_to_staff(cx, &mission, &task, duty)
        .and_then(|()| effort::ask_effort(cx, Step::Spawn, &mission, &task, duty));
    if let Err(refusal) = asked {
        // A reminder would only tell the parent to repeat this call.
        cx.tx.touch_task(&Task {
            is_parent_reminded: true,
            ..task
        })?;
        return Err(refusal);
    }
    Ok(Some(Rewrite::Spawn {
        task: task.id,
        spawn: views::spawn_for(cx, &task, duty)?,
        brief: cx
            .conventions()
            .briefs_in_prompt
            .then(|| briefs::for_task(cx, &task, duty))
            .transpose()?,
    }))
}

/// Applies the host's own rules: a spawn must name one of the caller's tasks, and ask for the role,
/// model and effort that the task needs.
fn match_task(cx: &Context, mission: &Mission, request: &SpawnRequest) -> Result<(Task, Duty)> {
    mission.require_active()?;
    let task = request
        .task
        .map(|id| cx.tx.find_task(id))
        .transpose()?
        .flatten();
    let Some(task) = task.filter(|task| task.mission == mission.id) else {
        let message = format!(
            "In mission {}, a spawn's {} must open with one of its task ids.",
            mission.id, request.task_argument
        );
        return Code::NotFound.refuse(message, what_to_spawn(cx, mission)?);
    };
    spawn_gates::require_parent(cx, mission, &task)?;
    let duty = spawn_gates::require_needed_duty(cx, &task)?;
    let spawn = views::spawn_for(cx, &task, duty)?;
    let parts = [
        (&request.profile, &spawn.profile),
        (&request.model, &spawn.model),
        (&request.effort, &spawn.effort),
    ];
    for (key, (given, expected)) in cx.conventions().spawn_keys.into_iter().zip(parts) {
        if let Some(given) = given
            .as_ref()
            .filter(|&given| !given.eq_ignore_ascii_case(expected))
        {
            let message = format!(
                "{} needs {key} {expected}, not {}.",
                task.id,
                text::clip(given, 100)
            );
            return Code::Forbidden.refuse(
                message,
                format!(
                    "Spawn it with {}.",
                    json!(cx.conventions().spawn_arguments(spawn.clone()))
                ),
            );
        }
    }
    Ok((task, duty))
}

/// Names the caller's tasks that need an agent. hcx cannot choose one itself, since the spawn may be meant for other work.
fn what_to_spawn(cx: &Context, mission: &Mission) -> Result<String> {
    let mut ready = Vec::new();
    for task in children_of(cx, &cx.me()?, mission)? {
        if !is_in_progress(cx, &task)? {
            ready.extend(views::needed_name(cx, &task)?);
        }
    }
    Ok(if ready.is_empty() {
        "Call task_allocate, and pass the `spawn` that it returns.".into()
    } else {
        format!(
            "Ready to spawn: {}. For other work, call task_allocate first.",
            text::some_of(ready)
        )
    })
}

/// Judges the waking of a child, which spends money as a spawn does. If the child's task needs an
/// agent again, the spawn's own gates apply.
pub fn wake(cx: &Context, target: Option<&ChildRef>) -> Result<()> {
    let me = cx.me()?;
    let Some(mission) = authority::mission_around(cx, &me)?.filter(Mission::is_open) else {
        return spending::require_no_lasting_stop(cx, &me);
    };
    mission.require_active()?;
    let child = target
        .map(|target| find_child(cx, target))
        .transpose()?
        .flatten();
    let Some((mut child, (id, duty))) = child
        .filter(|it| it.mission == Some(mission.id))
        .and_then(|it| Some((it.clone(), it.assignment?)))
    else {
        // In a session that keeps no transcript, hcx never learns a child's task, except from its
        // name.
        let named = match target {
            Some(ChildRef::Name { task, .. }) => cx.tx.find_task(*task)?,
            _ => None,
        };
        let Some(task) = named.filter(|task| task.mission == mission.id) else {
            let message = format!(
                "That agent has no task in {}, so its work would go unmetered.",
                mission.id
            );
            return Code::Forbidden.refuse(message, "Call task_allocate, and spawn a new one.");
        };
        return spending::ask_to_spend(cx, &mission, Some(&task), Duty::Work);
    };
    let mut task = cx.tx.task(id)?;
    if task.needed_duty() == Some(duty) {
        spawn_gates::require_parent(cx, &mission, &task)?;
        spawn_gates::ask_to_staff(cx, &mission, &task, duty)?;
        gates::ask(
            cx,
            effort_request(Step::Spawn, Some(task.role_for(duty)), &child.seen, true),
            Some(&mission),
            Some(&task),
        )?;
    } else {
        spending::ask_to_spend(cx, &mission, Some(&task), duty)?;
    }
    if task.needed_duty() == Some(duty)
        || task.state() == State::Blocked && task.holder() == Some(&child.id)
    {
        child.hook_state.woken = true;
        task.spawned_at = Some(cx.now);
        cx.tx.save_task(&task)?;
        cx.tx.save_agent(&child)?;
    }
    Ok(())
}

fn find_child(cx: &Context, target: &ChildRef) -> Result<Option<Agent>> {
    match target {
        ChildRef::Thread(thread) => cx
            .tx
            .agent(&AgentId::Thread(cx.request.own_thread(thread.clone())))
            .map(Some),
        ChildRef::Name { task, name } => {
            let has_name = |agent: &Agent| {
                agent
                    .seen
                    .path
                    .as_ref()
                    .is_some_and(|path| path.rsplit('/').next() == Some(name))
            };
            Ok(cx.tx.agents_of(*task)?.into_iter().rfind(has_name))
        }
    }
}

/// The live tasks that the agent is the parent of.
pub fn children_of(cx: &Context, agent: &Agent, mission: &Mission) -> Result<Vec<Task>> {
    match agent.task().map(|id| cx.tx.task(id)).transpose()? {
        Some(own) if own.worker() == Some(&agent.id) => {
            cx.tx.live_children(mission.id, Some(own.id))
        }
        None if mission.director == agent.id => cx.tx.live_children(mission.id, None),
        _ => Ok(vec![]),
    }
}

/// Whether a child thread is at work on the task, or about to be, so that a wait for it will end.
pub fn is_in_progress(cx: &Context, task: &Task) -> Result<bool> {
    let holder = match task.holder() {
        Some(id) if task.state() != State::Blocked => Some(cx.tx.agent(id)?),
        _ => None,
    };
    let is_starting = |at: Timestamp| cx.now < at.plus_seconds(START_SECONDS);
    Ok(
        holder.is_some_and(|it| it.is_child_thread() && it.hook_state.running)
            || task.spawned_at.is_some_and(is_starting),
    )
}

/// Lengthens a wait for children that are at work, since each wait that runs out costs the parent a model turn.
/// Any wait is also kept within [`LONG_WAIT_MS`].
pub fn bounded_wait(cx: &Context) -> Result<Option<Rewrite>> {
    let me = cx.me()?;
    let min_ms = match authority::mission_around(cx, &me)? {
        Some(mission) if mission.require_active().is_ok() && may_sleep(cx, &me, &mission)? => {
            LONG_WAIT_MS
        }
        Some(_) => 0,
        None if cx
            .settings
            .policies
            .iter()
            .any(|spec| spec.extent != Extent::Missions) =>
        {
            0
        }
        None => return Ok(None),
    };
    Ok(Some(Rewrite::Wait {
        min_ms,
        max_ms: LONG_WAIT_MS,
    }))
}

/// Whether the agent has a child at work, and none that it may have to interrupt for being out of budget.
fn may_sleep(cx: &Context, me: &Agent, mission: &Mission) -> Result<bool> {
    let mut has_one_at_work = false;
    for task in children_of(cx, me, mission)? {
        if !is_in_progress(cx, &task)? {
            continue;
        }
        if task.reviewer().is_none()
            && cx
                .tx
                .account_chain(mission.id, Some(task.id))?
                .is_exhausted(cx.now)
        {
            return Ok(false);
        }
        has_one_at_work = true;
    }
    Ok(has_one_at_work)
}

/// Notes that a child is on its way to its task, so that a wait for it can be lengthened before it
/// has started.
pub fn after_spawn(cx: &Context, request: &SpawnRequest) -> Result<()> {
    let mission = cx.me()?.mission;
    let task = request
        .task
        .map(|id| cx.tx.find_task(id))
        .transpose()?
        .flatten();
    // The child may have finished before this event arrives. The task then needs no spawn, or
    // one with another name.
    if let Some(task) = task.filter(|task| Some(task.mission) == mission)
        && let Some(next) = views::needed_name(cx, &task)?
        && request.name.as_ref().is_none_or(|name| *name == next)
    {
        cx.tx.save_task(&Task {
            spawned_at: Some(cx.now),
            ..task
        })?;
    }
    Ok(())
}

/// Tells the parent of the children that died while it waited. If the wait only ran out, it says who is busy, since a parent that hears
/// nothing tends to interrupt them.
pub fn after_wait(cx: &Context) -> Result<()> {
    let mut me = cx.me()?;
    if let Some(mission) = authority::mission_around(cx, &me)?
        .filter(|it| it.require_active().is_ok() && me.hook_state.notices.is_empty())
    {
        let mut children = children_of(cx, &me, &mission)?;
        children.retain(|task| task.state() != State::Pending);
        // Each of a worker's calls renews its lease.
        let has_called = |task: &Task| {
            task.progress.lease.as_ref().is_some_and(|lease| {
                lease.until.is_some_and(|until| {
                    cx.now.plus_seconds(lease.seconds).milliseconds_since(until) < LONG_WAIT_MS
                })
            })
        };
        let are_busy = children
            .iter()
            .map(|task| Ok(has_called(task) && is_in_progress(cx, task)?))
            .collect::<Result<Vec<_>>>()?;
        if !are_busy.is_empty() && !are_busy.contains(&false) && may_sleep(cx, &me, &mission)? {
            cx.warn(format!(
                "Alive and busy: {}. Wait again.",
                text::some_of(children.iter().map(|task| task.id))
            ));
        }
    }
    std::mem::take(&mut me.hook_state.notices)
        .into_iter()
        .for_each(|notice| cx.warn(notice));
    metering::charge(cx, &mut me, None, 0, true)
}
