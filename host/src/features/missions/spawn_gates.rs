//! What is asked before an agent is put to work, whether Codex spawns it, wakes it, or it is a worker on the bus.

use super::claim;
use crate::domain::{Action, Agent, Code, Duty, Mission, Result, State, Step, Task, ThreadInfo};
use crate::engine::{Abort, Context};
use crate::features::gates;
use crate::features::gates::facts;
use crate::features::limits::spending;
use crate::features::tasks::effort::effort_request;
use crate::features::tasks::{authority, lifecycle};
use crate::policy::Request;
use crate::policy::v1::spawn_gate;

/// The mission whose rules apply to the agents that this one starts. For a child, they still apply
/// after the mission has closed.
pub fn governing_mission(cx: &Context, me: &Agent) -> Result<Option<Mission>> {
    Ok(authority::mission_around(cx, me)?
        .filter(|mission| mission.is_open() || me.assignment.is_some() && me.is_child_thread()))
}

pub fn require_parent(cx: &Context, mission: &Mission, task: &Task) -> Result<()> {
    if authority::supervisors(cx, mission, task)?.first() == Some(&cx.caller.id) {
        return Ok(());
    }
    Code::Forbidden.refuse(
        format!("{} is not yours to hand out.", task.id),
        "Spawn only the tasks that you allocated.",
    )
}

pub fn require_needed_duty(cx: &Context, task: &Task) -> Result<Duty> {
    if let Some(duty) = task.needed_duty() {
        return Ok(duty);
    }
    let mut refusal = claim::why_unavailable(cx, task)?;
    if task.state() == State::Candidate {
        refusal.hint =
            "Call result_check before you spawn a reviewer, or judge it yourself with result_verify."
                .into();
    }
    Err(refusal)
}

/// Asks the spawn and budget policies before any agent, new or woken, is put on a task.
pub fn ask_to_staff(cx: &Context, mission: &Mission, task: &Task, duty: Duty) -> Result<()> {
    let ancestors = cx.tx.ancestors(task)?;
    let held = ancestors
        .iter()
        .find(|ancestor| ancestor.worker().is_some());
    ask_spawn(
        cx,
        Step::Spawn,
        mission,
        task,
        duty,
        held.map_or(Mission::DIRECTOR_ROLE, |parent| &parent.role),
    )?;
    spending::ask_to_spend(cx, mission, Some(task), duty)
}

/// Asks the spawn and effort policies about a spawn outside any mission. The built-in ones stay
/// silent there, unless they are set to `require_mission`.
pub fn ask_out_of_mission(
    cx: &Context,
    me: &Agent,
    role: Option<&str>,
    asked: &ThreadInfo,
) -> Result<()> {
    let depth = facts::lineage(cx, me)?
        .0
        .len()
        .max(me.is_child_thread().into()) as u32
        + 1;
    let request = spawn_gate::Request {
        step: Step::Spawn.to_string(),
        parent_role: None,
        role: role.map(String::from),
        depth,
        siblings: 0,
    };
    gates::ask(cx, Request::Spawn(request), None, None)?;
    gates::ask(
        cx,
        effort_request(Step::Spawn, role, asked, false),
        None,
        None,
    )
}

/// Claims and starts the task on the caller's behalf.
pub fn take_up(cx: &Context, task: &mut Task, duty: Duty) -> Result<(), Abort> {
    claim::take(cx, &cx.tx.mission(task.mission)?, task, None)?;
    if duty == Duty::Work {
        Ok(lifecycle::advance(cx, task, Action::Start)?)
    } else {
        Ok(())
    }
}

/// Asks the spawn policies whether an agent in `parent_role` may have another agent work on `task`.
pub fn ask_spawn(
    cx: &Context,
    step: Step,
    mission: &Mission,
    task: &Task,
    duty: Duty,
    parent_role: &str,
) -> Result<()> {
    let request = spawn_gate::Request {
        step: step.to_string(),
        parent_role: Some(parent_role.into()),
        role: Some(task.role_for(duty).into()),
        depth: cx.tx.ancestors(task)?.len() as u32 + 1,
        siblings: if step == Step::Allocate {
            cx.tx.subtree(task.mission, task.parent)?.children
        } else {
            0
        },
    };
    gates::ask(cx, Request::Spawn(request), Some(mission), Some(task))
}
