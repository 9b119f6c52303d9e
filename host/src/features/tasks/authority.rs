//! Which mission the caller is in, and who may manage a task. No policy can change these answers.

use crate::domain::{
    Agent, AgentId, Code, Mission, MissionId, Result, Task, TaskId, TaskOrMission, TokenName, text,
};
use crate::engine::Context;

/// The agent's own mission. A child that has none yet is in the mission of its session's root
/// thread.
pub fn mission_around(cx: &Context, agent: &Agent) -> Result<Option<Mission>> {
    let id = match agent.session() {
        Some(root) if agent.mission.is_none() && agent.is_child_thread() => {
            cx.tx.agent(&AgentId::Thread(root.clone()))?.mission
        }
        _ => agent.mission,
    };
    id.map(|id| cx.tx.mission(id)).transpose()
}

/// The mission named, or else the caller's own.
///
/// A caller that is not a Codex thread, such as a person at a shell, may also mean the only open
/// mission, or the latest one if none is open.
pub fn mission_or_own(cx: &Context, named: Option<MissionId>) -> Result<Mission> {
    if let Some(id) = named {
        return cx.tx.mission(id);
    }
    let own = mission_around(cx, &cx.me()?)?;
    let is_thread = cx.caller.id.thread().is_some();
    if let Some(own) = own.clone().filter(|own| own.is_open() || is_thread) {
        return Ok(own);
    }
    let open = cx.tx.open_missions()?;
    let hint = match &open[..] {
        [] if !is_thread && let Some(last) = own.or(cx.tx.latest_missions(1)?.pop()) => {
            return Ok(last);
        }
        [only] if !is_thread => return Ok(only.clone()),
        [] if cx.is_operator() => {
            "Start one with `$prism <mission>` in Codex, or `/prism` in Claude Code.".into()
        }
        [] => "Start one with mission_create.".into(),
        _ => format!(
            "Name one of the open missions: {}.",
            text::join(open.iter().map(|mission| mission.id))
        ),
    };
    Code::NotFound.refuse("You are in no mission.", hint)
}

/// For a command that takes either kind of id. With none, it means the caller's mission.
pub fn mission_and_any_task(
    cx: &Context,
    id: Option<TaskOrMission>,
) -> Result<(Mission, Option<Task>)> {
    match id {
        Some(TaskOrMission::Task(id)) => {
            let task = cx.tx.task(id)?;
            Ok((cx.tx.mission(task.mission)?, Some(task)))
        }
        Some(TaskOrMission::Mission(id)) => Ok((cx.tx.mission(id)?, None)),
        None => Ok((mission_or_own(cx, None)?, None)),
    }
}

/// Loads a task that the caller means to act on, with its mission. It refuses a token that the
/// mission does not admit.
pub fn task_and_mission(cx: &Context, id: TaskId) -> Result<(Task, Mission)> {
    let task = cx.tx.task(id)?;
    let mission = cx.tx.mission(task.mission)?;
    require_admission(cx, &mission)?;
    Ok((task, mission))
}

/// The agents above a task: the holders of its ancestors, nearest first, and then the director. The
/// first of them is called the task's parent.
pub fn supervisors(cx: &Context, mission: &Mission, task: &Task) -> Result<Vec<AgentId>> {
    let ancestors = cx.tx.ancestors(task)?;
    Ok(ancestors
        .iter()
        .filter_map(Task::worker)
        .chain([&mission.director])
        .cloned()
        .collect())
}

pub fn supervises(cx: &Context, mission: &Mission, task: &Task) -> Result<bool> {
    Ok(cx.is_operator() || supervisors(cx, mission, task)?.contains(&cx.caller.id))
}

pub fn require_supervisor(cx: &Context, mission: &Mission, task: &Task, what: &str) -> Result<()> {
    if supervises(cx, mission, task)? {
        return Ok(());
    }
    let message = format!(
        "Only {}'s parent, an ancestor or the operator may {what} it.",
        task.id
    );
    Code::Forbidden.refuse(message, "Leave that to its parent.")
}

pub fn require_director(cx: &Context, mission: &Mission, what: &str) -> Result<()> {
    if cx.is_operator() || mission.director == cx.caller.id {
        return Ok(());
    }
    let message = format!("Only {}'s director or the operator may {what}.", mission.id);
    Code::Forbidden.refuse(
        message,
        "Leave that to the director. A new root thread can take over with mission_attach.",
    )
}

/// Refuses an agent's token that neither directs the mission nor is a guest.
pub fn require_admission(cx: &Context, mission: &Mission) -> Result<()> {
    require_owner_or_guest(cx, mission.id, mission.director.token().as_ref())
}

pub fn require_owner_or_guest(
    cx: &Context,
    subject: impl std::fmt::Display,
    owner: Option<&TokenName>,
) -> Result<()> {
    if cx
        .request
        .token
        .as_ref()
        .is_none_or(|token| cx.settings.serving.admits(token, owner))
    {
        return Ok(());
    }
    Code::Forbidden.refuse(
        format!("{subject} belongs to another token."),
        "Leave it alone. The server's administrator can add this token to server.mission_guests.",
    )
}
