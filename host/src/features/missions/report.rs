//! Everything about one mission that a pull request should say.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::control::MissionRow;
use crate::domain::{
    CheckRun, MissionId, ProjectPath, Rejection, Result, Review, State, Task, TaskId,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::views;
use crate::features::evidence::closing_checks;
use crate::features::evidence::diff::TreeChanges;
use crate::features::tasks::authority;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub mission_id: Option<MissionId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    pub mission: MissionRow,
    pub success_criteria: Vec<String>,
    pub tasks: Vec<TaskReport>,
    /// Empty if no snapshots cover the mission.
    pub worktrees: Vec<TreeChanges>,
    /// The changes that belong to no committed task.
    pub unowned: Vec<ProjectPath>,
    /// The files whose committed changes are no longer there.
    pub wiped_out: Vec<ProjectPath>,
    /// The checks that have not passed on the worktree as it was last seen.
    pub unproven: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskReport {
    pub task_id: TaskId,
    pub name: String,
    pub state: State,
    pub summary: Option<String>,
    pub reason: Option<String>,
    /// The root of the worktree in which its latest attempt was made.
    pub worktree: Option<String>,
    pub files: Vec<ProjectPath>,
    pub accepted: Vec<ProjectPath>,
    pub reverted: Vec<ProjectPath>,
    pub checks: Vec<CheckRun>,
    pub rejections: Vec<Rejection>,
    pub verified: Option<Review>,
    pub unresolved: Vec<String>,
}

impl Operation for Get {
    const NAME: &str = "mission_report";
    const ABOUT: &str = "A mission's tasks, files, checks, reviews and cost.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Report;

    fn apply(&self, cx: &Context) -> Result<Report, Abort> {
        let mission = authority::mission_or_own(cx, self.mission_id)?;
        let tasks = cx.tx.tasks_after(mission.id, None, u32::MAX)?;
        let trees = crate::features::changes::worktrees::lasting(cx, &mission)?;
        let mut wiped_out = Vec::new();
        let mut unowned = Vec::new();
        let mut unproven = Vec::new();
        for tree in &trees {
            unowned.extend(closing_checks::unowned(cx, tree, &tasks)?.paths().cloned());
            wiped_out.extend(
                closing_checks::wiped_out(cx, tree, &tasks)?
                    .paths()
                    .cloned(),
            );
            unproven.extend(closing_checks::due_checks(cx, tree, &tasks)?);
        }
        Ok(Report {
            mission: MissionRow::of(cx, &mission)?,
            success_criteria: mission.success_criteria,
            tasks: tasks
                .into_iter()
                .map(|task| task_report(cx, task))
                .collect::<Result<_>>()?,
            worktrees: TreeChanges::of_mission(&trees),
            unowned,
            wiped_out,
            unproven,
        })
    }
}

fn task_report(cx: &Context, task: Task) -> Result<TaskReport> {
    let record = cx.tx.task_changes(task.id)?;
    let files = views::files_of_result(cx, &task)?;
    let progress = task.progress;
    Ok(TaskReport {
        task_id: task.id,
        name: task.name,
        state: progress.state,
        summary: progress
            .candidate
            .as_ref()
            .map(|candidate| candidate.summary.clone()),
        reason: progress.reason,
        worktree: record.workplace().map(|it| it.root.display().to_string()),
        files,
        accepted: record.accepted.into_keys().collect(),
        reverted: record.reverted.paths().cloned().collect(),
        checks: progress.evidence.unwrap_or_default().checks,
        rejections: progress.rejections,
        verified: progress.verified,
        unresolved: progress
            .candidate
            .map(|candidate| candidate.unresolved)
            .unwrap_or_default(),
    })
}
