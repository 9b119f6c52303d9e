//! The model and effort that a task runs on, and what the effort policies say of them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::authority;
use super::views::{self, TaskOutlook};
use crate::domain::{
    Agent, Duty, EventKind, Mission, Result, Step, Task, TaskId, Text, ThreadInfo, text,
};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, Problems};
use crate::features::gates;
use crate::policy::Request;
use crate::policy::v1::effort_gate;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetEffort {
    task_id: TaskId,
    effort: Option<Text>,
    model: Option<Text>,
}

impl Operation for SetEffort {
    const NAME: &str = "task_set_effort";
    const ABOUT: &str = "Change the effort or model of a task's next spawn.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskOutlook;

    fn check_arguments(
        _: &Call,
        arguments: &mut Value,
        problems: &mut Problems,
    ) -> Result<(), Abort> {
        if arguments["effort"].is_null() && arguments["model"].is_null() {
            problems.add(
                "effort",
                "is missing",
                Some("Give effort, model or both.".into()),
            );
        }
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<TaskOutlook, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        authority::require_supervisor(cx, &mission, &task, "change")?;
        task.require_live()?;
        let role = cx
            .settings
            .roles
            .get(&task.role)
            .cloned()
            .unwrap_or_default();
        let effort = chosen(self.effort.as_ref(), &role.efforts, &task.effort);
        let model = chosen(self.model.as_ref(), &role.models, &task.model);
        if task.effort != effort || task.model != model {
            cx.require_version(task.id, task.version)?;
            let data = json!({ "text": effort, "model": (task.model != model).then_some(&model) });
            task.effort = effort;
            task.model = model;
            task.version += 1;
            ask_effort(cx, Step::SetEffort, &mission, &task, Duty::Work)?;
            cx.tx.save_task(&task)?;
            cx.log(&task, EventKind::EffortSet, data)?;
        }
        Ok(views::outlook(cx, &task)?)
    }
}

/// What the caller chose, spelled as the role's own list has it. A word that the list lacks is left for the policies to judge.
fn chosen(written: Option<&Text>, known: &[String], present: &str) -> String {
    let Some(Text(written)) = written else {
        return present.into();
    };
    let known = known.iter().map(String::as_str);
    text::in_any_case(written, known).unwrap_or(written).into()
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
        effort: Some(spawn.effort),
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
