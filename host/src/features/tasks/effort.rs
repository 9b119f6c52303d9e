//! The model and effort that a task runs on, and what the effort policies say of them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::authority;
use super::views::{self, TaskOutlook};
use crate::domain::{
    Agent, Duty, EventKind, Mission, Result, Step, Task, TaskId, Text, ThreadInfo,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::gates;
use crate::policy::Request;
use crate::policy::v1::effort_gate;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetEffort {
    task_id: TaskId,
    effort: Text,
}

impl Operation for SetEffort {
    const NAME: &str = "task_set_effort";
    const ABOUT: &str = "Change the effort of a task's next spawn.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskOutlook;

    fn apply(&self, cx: &Context) -> Result<TaskOutlook, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        authority::require_supervisor(cx, &mission, &task, "change")?;
        task.require_live()?;
        if task.effort != self.effort.0 {
            cx.require_version(task.id, task.version)?;
            task.effort = self.effort.0.clone();
            task.version += 1;
            ask_effort(cx, Step::SetEffort, &mission, &task, Duty::Work)?;
            cx.tx.save_task(&task)?;
            cx.log(&task, EventKind::EffortSet, json!({ "text": task.effort }))?;
        }
        Ok(views::outlook(cx, &task)?)
    }
}

/// Asks the effort policies whether an agent that has not started yet may take `task` with its
/// model and effort.
pub fn ask_effort(
    cx: &Context,
    step: Step,
    mission: &Mission,
    task: &Task,
    duty: Duty,
) -> Result<()> {
    let spawn = views::spawn_for(cx, task, duty)?;
    let planned = ThreadInfo {
        model: Some(spawn.model),
        effort: Some(spawn.reasoning_effort),
        ..ThreadInfo::default()
    };
    gates::ask(
        cx,
        effort_request(step, Some(task.role_for(duty)), &planned, false),
        Some(mission),
        Some(task),
    )
}

/// Asks the effort gate when Codex first names, or changes, the model or effort of a thread at work.
pub fn notice_model(cx: &Context, me: &Agent) -> Result<()> {
    let known = cx.tx.agent(&me.id)?.seen;
    let Some((task, duty)) = me.assignment else {
        return Ok(());
    };
    if me.seen.model == known.model && me.seen.effort == known.effort {
        return Ok(());
    }
    let task = cx.tx.task(task)?;
    let mission = cx.tx.mission(task.mission)?;
    let if_new = |now: &Option<String>, before| if now == before { None } else { now.clone() };
    let news = ThreadInfo {
        model: if_new(&me.seen.model, &known.model),
        effort: if_new(&me.seen.effort, &known.effort),
        ..ThreadInfo::default()
    };
    let request = effort_request(Step::FirstSight, Some(task.role_for(duty)), &news, true);
    let ruling = gates::rule(cx, &request, me, Some(&mission), Some(&task))?;
    // The thread is already running, so a denial cannot stop it. It is passed on as a warning.
    let said = ruling
        .warnings
        .into_iter()
        .map(|warning| warning.message)
        .chain(ruling.denial.map(|it| it.message));
    said.for_each(|message| cx.warn(message));
    Ok(())
}

pub fn effort_request(
    step: Step,
    role: Option<&str>,
    seen: &ThreadInfo,
    thread_exists: bool,
) -> Request {
    let model = seen.model.clone();
    let effort = seen.effort.clone();
    Request::Effort(effort_gate::Request {
        step: step.to_string(),
        role: role.map(String::from),
        model,
        effort,
        thread_exists,
    })
}
