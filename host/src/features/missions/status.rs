//! Missions with their whole task trees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::MissionRow;
use crate::domain::{AgentId, BudgetPatch, MissionId, Result, Risk, State, Task, TaskId};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::views::{self, Awaited, note_on};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    pub mission_id: Option<MissionId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Trees {
    pub scope: String,
    pub missions: Vec<Tree>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    #[serde(flatten)]
    pub mission: MissionRow,
    /// Parents come before their children.
    pub tasks: Vec<TaskRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskRow {
    pub task_id: TaskId,
    pub parent_task_id: Option<TaskId>,
    pub name: String,
    pub state: State,
    pub role: String,
    pub risk: Risk,
    pub attempt: u32,
    pub holder: Option<AgentId>,
    pub model: String,
    pub effort: String,
    pub actual_model: Option<String>,
    pub actual_effort: Option<String>,
    pub depends_on: Vec<TaskId>,
    pub waiting_for: Option<Vec<Awaited>>,
    pub note: Option<String>,
    pub limit: BudgetPatch,
    pub used: BudgetPatch,
}

impl Operation for Status {
    const NAME: &str = "status";
    const ABOUT: &str = "The mission named, or the open ones, or else the latest.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Trees;

    fn apply(&self, cx: &Context) -> Result<Trees, Abort> {
        let mut missions = self
            .mission_id
            .map_or_else(|| cx.tx.open_missions(), |id| Ok(vec![cx.tx.mission(id)?]))?;
        if missions.is_empty() {
            missions = cx.tx.latest_missions(1)?;
        }
        let trees = missions.iter().map(|mission| {
            let tasks = cx
                .tx
                .tasks_after(mission.id, None, u32::MAX)?
                .into_iter()
                .map(|task| row(cx, task));
            Ok(Tree {
                mission: MissionRow::of(cx, mission)?,
                tasks: tasks.collect::<Result<_>>()?,
            })
        });
        Ok(Trees {
            scope: cx.request.scope.0.clone(),
            missions: trees.collect::<Result<_>>()?,
        })
    }
}

fn row(cx: &Context, task: Task) -> Result<TaskRow> {
    let (actual_model, actual_effort) = views::actual_model_and_effort(cx, &task)?;
    Ok(TaskRow {
        task_id: task.id,
        parent_task_id: task.parent,
        state: task.state(),
        risk: task.risk,
        attempt: task.attempt(),
        holder: task.holder().cloned(),
        waiting_for: views::outlook(cx, &task)?.waiting_for,
        note: note_on(&task),
        limit: task.account.limit.into(),
        used: task.account.known_use(cx.now).into(),
        name: task.name,
        role: task.role,
        model: task.model,
        effort: task.effort,
        actual_model,
        actual_effort,
        depends_on: task.depends_on,
    })
}
