//! Handing in a result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{change_gate, revert};
use crate::domain::{
    Action, Attribution, Candidate, Code, Digest, Result, State, SubmittedFile, Task, TaskId, Text,
    text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, diffs, worktrees};
use crate::features::tasks::lifecycle;
use crate::features::tasks::views::TaskState;
use crate::protocol::queries::{StoreFiles, StoredFiles, needs_machine};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    task_id: TaskId,
    summary: Text,
    files: Option<Vec<String>>,
    artifacts: Option<Vec<Digest>>,
    unresolved: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revert: Option<Vec<String>>,
}

impl Operation for Submit {
    const NAME: &str = "result_submit_candidate";
    const ABOUT: &str = "Hand in your task's result, then end your turn. files: optional, as hcx sees what changed. revert: files of yours to put back first.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let mut task = cx.tx.task(self.task_id)?;
        let request = Digest::of_json(json!(self));
        let own = task
            .progress
            .candidate
            .as_ref()
            .filter(|candidate| candidate.producer == cx.caller.id);
        let is_repeat = own.is_some_and(|candidate| candidate.request == request);
        let may_amend = own.is_some()
            && task.state() == State::Candidate
            && cx.tx.task_changes(task.id)?.may_amend;
        let stands = task.state().awaits_review() || task.progress.committed_by.is_some();
        if is_repeat && stands {
            if may_amend {
                attempts::observe(cx, &task, Moment::Now)?;
                report_changes(cx, &task)?;
            }
            return Ok((&task).into());
        }
        if !may_amend {
            task.require_holder(&cx.caller.id)?;
        }
        cx.require_version(task.id, task.version)?;
        require_ready(cx, &task)?;

        let failure = attempts::observe(cx, &task, Moment::Now)?;
        if let Some(paths) = self.revert.as_ref().filter(|paths| !paths.is_empty()) {
            worktrees::require_seen(cx, failure.clone())?;
            revert::put_back(cx, &task, paths)?;
        }
        let candidate = self.candidate(cx, &task, request)?;
        lifecycle::advance(
            cx,
            &mut task,
            if may_amend {
                Action::Amend(candidate)
            } else {
                Action::Submit(candidate)
            },
        )?;
        attempts::settle(cx, &task, failure.as_ref())?;
        if let Some(failure) = failure {
            cx.warn(format!("hcx cannot see what you changed. {failure}"));
        }
        let has_objections = report_changes(cx, &task)?;
        let mut record = cx.tx.task_changes(task.id)?;
        if !record.attempts.is_empty() {
            // One more submission is enough to put something back. Any number would let a worker hold off its review.
            record.may_amend = has_objections && !may_amend;
            // What it had no right to change is meant to be put back, so that is not counted as its work.
            let protections = change_gate::protections(cx)?;
            record.submitted = record.net.filtered(|path, change| {
                change.attribution != Attribution::Uncertain
                    && !protections
                        .iter()
                        .any(|(_, patterns)| patterns.matches(path.as_str()))
            });
            cx.tx.save_task_changes(task.id, &record)?;
        }
        Ok((&task).into())
    }
}

fn require_ready(cx: &Context, task: &Task) -> Result<()> {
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
        )));
    }
    Ok(())
}

/// Stores the diff, and tells the worker what its review would hold against it. Returns whether there is anything.
fn report_changes(cx: &Context, task: &Task) -> Result<bool, Abort> {
    if let Some(tree) = attempts::tree_of(cx, task)? {
        diffs::update_tasks(cx, &tree, std::slice::from_ref(task))?;
    }
    Ok(change_gate::forewarn(
        cx,
        &cx.tx.mission(task.mission)?,
        task,
    )?)
}

impl Submit {
    fn candidate(&self, cx: &Context, task: &Task, request: Digest) -> Result<Candidate, Abort> {
        let artifacts = self.artifacts.clone().unwrap_or_default();
        artifacts
            .iter()
            .try_for_each(|&artifact| cx.tx.artifact(artifact).map(drop))?;
        let workplace = task.workspace.clone().or(cx.caller.workplace.clone());
        let tree = attempts::tree_of(cx, task)?.filter(|tree| worktrees::can_reach(cx, tree));
        let has_snapshots = tree.is_some_and(|tree| Some(tree.series.workplace) == workplace);
        let stored = self.store_files(cx, task, has_snapshots)?;
        let children = cx.tx.children(task.mission, Some(task.id))?;
        let committed = || {
            children
                .iter()
                .filter(|child| child.progress.committed_by.is_some())
        };
        let children_changed = committed()
            .flat_map(|child| &child.progress.candidate)
            .any(|it| it.changed_files);
        let files = stored
            .files
            .into_iter()
            .map(|(path, content)| SubmittedFile {
                path,
                sha256: content.sha256,
            });
        Ok(Candidate {
            denial: None,
            approval: None,
            producer: cx.caller.id.clone(),
            summary: self.summary.0.clone(),
            files: files.collect(),
            artifacts,
            unresolved: self.unresolved.clone().unwrap_or_default(),
            workplace,
            changed_files: stored.changed
                || children_changed
                || !cx.tx.task_changes(task.id)?.net.is_empty(),
            has_snapshots,
            delegated: committed()
                .flat_map(|child| child.watched_paths())
                .collect(),
            request,
        })
    }

    /// Without snapshots, the files' times are all that can tell whether anything under `writes` has changed.
    fn store_files(
        &self,
        cx: &Context,
        task: &Task,
        has_snapshots: bool,
    ) -> Result<StoredFiles, Abort> {
        let paths = self.files.clone().unwrap_or_default();
        let timed = if has_snapshots || cx.caller.workplace.is_none() {
            vec![]
        } else {
            task.writes.clone()
        };
        if paths.is_empty() && timed.is_empty() {
            return Ok(StoredFiles::default());
        }
        let changed = task.account.started_at.map(|at| (timed, at));
        let stored = cx.need(StoreFiles {
            paths,
            changed,
            workspace: task.workspace.clone(),
        })?;
        stored
            .files
            .iter()
            .try_for_each(|&(_, content)| artifacts::adopt(cx, content, None))?;
        Ok(stored)
    }
}
