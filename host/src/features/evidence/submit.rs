//! Handing in a result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{Action, Candidate, Code, Digest, Result, SubmittedFile, TaskId, Text, text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::artifacts;
use crate::features::tasks::lifecycle;
use crate::features::tasks::views::TaskState;
use crate::protocol::queries::{StoreFiles, needs_machine};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    task_id: TaskId,
    summary: Text,
    files: Option<Vec<String>>,
    artifacts: Option<Vec<Digest>>,
    unresolved: Option<Vec<String>>,
}

impl Operation for Submit {
    const NAME: &str = "result_submit_candidate";
    const ABOUT: &str =
        "Hand in your task's result, then end your turn. files: the paths that you changed.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let mut task = cx.tx.task(self.task_id)?;
        let request = Digest::of_json(json!(self));
        let me = &cx.caller.id;
        let stands = task.state().awaits_review() || task.progress.committed_by.is_some();
        if stands
            && task
                .progress
                .candidate
                .as_ref()
                .is_some_and(|it| it.request == request && it.producer == *me)
        {
            return Ok((&task).into());
        }
        task.require_holder(me)?;
        cx.require_version(task.id, task.version)?;
        let open = cx.tx.live_children(task.mission, Some(task.id))?;
        if !open.is_empty() {
            let open = text::join(
                open.iter()
                    .map(|child| format!("{} ({})", child.id, child.state())),
            );
            return Code::InvalidState.refuse(
                format!("{} has open children: {open}.", task.id),
                "Commit or cancel them first.",
            );
        }
        if !task.checks.is_empty() && cx.caller.workplace.is_none() {
            return Err(needs_machine(&format!(
                "{} has checks, which run where its result was made",
                task.id
            ))
            .into());
        }
        let artifacts = self.artifacts.clone().unwrap_or_default();
        artifacts
            .iter()
            .try_for_each(|&artifact| cx.tx.artifact(artifact).map(drop))?;
        let paths = self.files.clone().unwrap_or_default();
        let stored =
            match paths.is_empty() && (task.writes.is_empty() || cx.caller.workplace.is_none()) {
                true => Default::default(),
                false => cx.need(StoreFiles {
                    paths,
                    changed: task.account.started_at.map(|at| (task.writes.clone(), at)),
                })?,
            };
        stored
            .files
            .iter()
            .try_for_each(|&(_, content)| artifacts::adopt(cx, content, None))?;
        let children = cx.tx.children(task.mission, Some(task.id))?;
        let committed = || {
            children
                .iter()
                .filter(|child| child.progress.committed_by.is_some())
        };
        let candidate = Candidate {
            producer: me.clone(),
            has_snapshots: false,
            summary: self.summary.0.clone(),
            files: stored
                .files
                .into_iter()
                .map(|(path, content)| SubmittedFile {
                    path,
                    sha256: content.sha256,
                })
                .collect(),
            artifacts,
            unresolved: self.unresolved.clone().unwrap_or_default(),
            workplace: cx.caller.workplace.clone(),
            changed_files: stored.changed
                || committed()
                    .flat_map(|child| &child.progress.candidate)
                    .any(|it| it.changed_files),
            delegated: committed()
                .flat_map(|child| child.watched_paths())
                .collect(),
            request,
        };
        lifecycle::advance(cx, &mut task, Action::Submit(candidate))?;
        Ok((&task).into())
    }
}
