//! One task's whole story, for a person who has to decide about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::items::Item;
use super::list;
use crate::domain::{
    AgentId, CheckRun, Coverage, Digest, MissionId, ProjectPath, Question, Rejection, Result,
    Review, TaskId,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::evidence::diff::AttemptChanges;
use crate::features::missions::status;
use crate::features::missions::status::TaskRow;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub task_id: TaskId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Story {
    #[serde(flatten)]
    pub task: TaskRow,
    pub mission_id: MissionId,
    pub objective: String,
    pub done_criteria: Vec<String>,
    pub writes: Vec<String>,
    pub checks: Vec<String>,
    pub children: Vec<TaskId>,
    /// Why it was blocked, given back or ended.
    pub reason: Option<String>,
    pub superseded_by: Option<TaskId>,
    /// These three are oldest first.
    pub questions: Vec<Question>,
    pub attempts: Vec<AttemptChanges>,
    pub rejections: Vec<Rejection>,
    pub result: Option<StoryResult>,
    /// What a decision about it passes as `seen`.
    pub seen: Digest,
    /// The files of its result, each as an approval would accept it, with whether it lies outside its `writes`.
    pub files: std::collections::BTreeMap<String, bool>,
    /// What it needs of the person now.
    pub items: Vec<Item>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StoryResult {
    pub producer: AgentId,
    pub summary: String,
    pub unresolved: Vec<String>,
    pub checks: Vec<CheckRun>,
    pub verified: Option<Review>,
}

impl Operation for Show {
    const NAME: &str = "task_show";
    const ABOUT: &str = "A task with its questions, attempts and verdicts.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Story;

    fn apply(&self, cx: &Context) -> Result<Story, Abort> {
        let task = cx.tx.task(self.task_id)?;
        let row = status::row(cx, task.clone())?;
        let children = cx.tx.children(task.mission, Some(task.id))?;
        let mut items = list::of_work(cx)?;
        items.retain(|item| item.task_id == Some(task.id));
        let (seen, scope, changes) = (
            super::seen::of_task(cx, &task)?,
            task.write_scope()?,
            cx.tx.task_changes(task.id)?,
        );
        let files = crate::features::changes::views::files_of_result(cx, &task)?
            .into_iter()
            .map(|path| {
                (
                    path.to_string(),
                    scope.coverage(&path) == Coverage::Outside
                        || changes.in_main_tree.get(&path).is_some(),
                )
            });
        let progress = task.progress;
        Ok(Story {
            seen,
            files: files.collect(),
            task: row,
            mission_id: task.mission,
            objective: task.objective,
            done_criteria: task.done_criteria,
            writes: task
                .writes
                .iter()
                .map(ProjectPath::to_string)
                .chain(task.write_patterns)
                .collect(),
            checks: task.checks,
            children: children.iter().map(|child| child.id).collect(),
            reason: progress.reason,
            superseded_by: progress.superseded_by,
            questions: progress.questions.0,
            attempts: AttemptChanges::of_task(&cx.tx.task_changes(task.id)?),
            rejections: progress.rejections,
            result: progress.candidate.map(|it| StoryResult {
                producer: it.producer,
                summary: it.summary,
                unresolved: it.unresolved,
                checks: progress.evidence.unwrap_or_default().checks,
                verified: progress.verified,
            }),
            items,
        })
    }
}
