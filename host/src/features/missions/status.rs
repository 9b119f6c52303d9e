//! Missions with their whole task trees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::MissionRow;
use crate::domain::{
    AgentId, ApprovalState, BudgetPatch, MissionId, Result, Risk, State, StopCause, Task, TaskId,
    text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::limits::holds;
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
    /// Why it is not moving. Absent while an agent is at work on it, and once it has ended.
    pub waits: Option<String>,
    pub note: Option<String>,
    /// Its open question, whole.
    pub question: Option<String>,
    /// The name of the check that its result has failed.
    pub failed_check: Option<String>,
    /// True if its agent has been halted.
    pub is_halted: Option<bool>,
    /// True if it has reached a limit of its own.
    pub is_out_of_budget: Option<bool>,
    pub limit: BudgetPatch,
    pub used: BudgetPatch,
    /// True if it has had tasks below it, whose use is part of `used`.
    pub includes_subtasks: Option<bool>,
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

/// Why a task is not moving, in words for a person.
fn waits(cx: &Context, task: &Task, awaited: Option<&[Awaited]>) -> Option<String> {
    let is_worked_on = task.state().is_held() || task.state() == State::Ready;
    if let Some(measure) = task.account.spent_measure(cx.now).filter(|_| is_worked_on) {
        return Some(format!("has reached its limit on {measure}"));
    }
    if let Some(run) = task.failed_check() {
        return Some(format!("check {} failed", run.name));
    }
    if let Some(awaited) = awaited {
        let awaited = awaited
            .iter()
            .map(|it| format!("{} ({})", it.task_id, it.state));
        return Some(format!("waits for {}", text::join(awaited)));
    }
    let reason = match task.state() {
        _ if task.open_question().is_some() => "waits for an answer",
        _ if task.awaits_operator() => "waits for your approval",
        _ if task.standing_approval().is_some() => "approved; waits for its parent to commit it",
        State::Ready => "waits for a worker",
        State::Blocked => "waits for its parent to wake its worker",
        State::Candidate => "waits for its parent's review",
        State::Checked if task.holder().is_none() => "waits for a reviewer",
        State::Verified => "waits for its parent to commit it",
        _ => return None,
    };
    Some(reason.into())
}

pub fn row(cx: &Context, task: Task) -> Result<TaskRow> {
    let waiting_for = views::outlook(cx, &task)?.waiting_for;
    let (actual_model, actual_effort) = views::actual_model_and_effort(cx, &task)?;
    let is_under_way = task.state().is_live() && task.account.started_at.is_some();
    let requests = if is_under_way {
        cx.tx.approvals_of(&task.id.to_string(), cx.now)?
    } else {
        vec![]
    };
    let request = requests.iter().find(|it| {
        it.state == ApprovalState::Pending && (!it.is_about_result || task.state().awaits_review())
    });
    let hold = task
        .holder()
        .map(|holder| holds::of(cx, holder))
        .transpose()?
        .flatten();
    let stopped = request.map(|_| "waits for your approval".into()).or(hold
        .as_ref()
        .filter(|it| it.cause != StopCause::TaskLimit)
        .map(|it| format!("is halted: {}", it.reason.trim_end_matches('.'))));
    Ok(TaskRow {
        is_halted: hold.is_some().then_some(true),
        task_id: task.id,
        parent_task_id: task.parent,
        state: task.state(),
        risk: task.risk,
        attempt: task.attempt(),
        holder: task.holder().cloned(),
        waits: stopped.or(waits(cx, &task, waiting_for.as_deref())),
        waiting_for,
        note: note_on(&task),
        question: task.open_question().map(String::from),
        failed_check: task.failed_check().map(|run| run.name.clone()),
        is_out_of_budget: (task.state().is_live() && task.account.is_exhausted(cx.now))
            .then_some(true),
        includes_subtasks: (task.account.summed.children > 0).then_some(true),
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
