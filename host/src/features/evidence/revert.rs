//! Taking a task's changes out of the worktree: for the person with `hcx revert`, and for a worker as it submits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain;
use crate::domain::{
    Attribution, ChangeSet, Code, Error, ProjectPath, Task, TaskChanges, TaskId, TreeRecord,
    Workplace, text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, worktrees};
use crate::protocol::queries::{TakeOut, TakenOut};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revert {
    pub task_id: TaskId,
    /// If any are given, only the changes at or under these are taken out, uncertain ones included.
    pub paths: Vec<ProjectPath>,
    pub undo: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reverted {
    pub task_id: TaskId,
    pub files: Vec<ProjectPath>,
    /// The uncertain changes that were left alone.
    pub uncertain: Vec<ProjectPath>,
}

impl Operation for Revert {
    const NAME: &str = "changes_revert";
    const ABOUT: &str = "Take a task's changes out of the worktree, or put them back.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("revert a task");
    type Reply = Reverted;

    fn apply(&self, cx: &Context) -> Result<Reverted, Abort> {
        let task = cx.tx.task(self.task_id)?;
        if task.state().is_held() {
            let hint = format!(
                "Wait for its result, or end it with `hcx call task_cancel '{}'`.",
                json!({ "task_id": task.id, "reason": "Reverted" })
            );
            return Code::InvalidState.refuse(
                format!(
                    "{} is {}, so its worker may still be editing.",
                    task.id,
                    task.state()
                ),
                hint,
            );
        }
        let Some(mut tree) = attempts::tree_of(cx, &task)? else {
            return Code::NotFound.refuse(
                format!("hcx has no snapshots of {}.", task.id),
                "`git status` shows what has changed.",
            );
        };
        if !worktrees::can_reach(cx, &tree) {
            return Err(Workplace::elsewhere().into());
        }
        if let Some(failure) = worktrees::observe(cx, &mut tree, Moment::Now)? {
            return Err(failure.into());
        }
        let (files, uncertain) = if self.undo {
            (self.undo(cx, &task, tree)?, vec![])
        } else {
            self.revert(cx, &task, tree)?
        };
        Ok(Reverted {
            task_id: task.id,
            files,
            uncertain,
        })
    }
}

impl Revert {
    fn is_named(&self, path: &ProjectPath) -> bool {
        path.is_in_any(&self.paths)
    }

    fn is_chosen(&self, path: &ProjectPath) -> bool {
        self.paths.is_empty() || self.is_named(path)
    }

    /// Returns the files that it changed, and the uncertain ones that it left.
    fn revert(
        &self,
        cx: &Context,
        task: &Task,
        mut tree: TreeRecord,
    ) -> Result<(Vec<ProjectPath>, Vec<ProjectPath>), Abort> {
        let record = cx.tx.task_changes(task.id)?;
        let own = record.own();
        let uncertain = record.net.filtered(|path, _| own.get(path).is_none());
        let changes = ChangeSet::sum([
            &own.filtered(|path, _| self.is_chosen(path)),
            &uncertain.filtered(|path, _| self.is_named(path)),
        ]);
        let query = query(&tree, task, changes.with_whole_moves(&record.net), false);
        let unknown = self
            .paths
            .iter()
            .find(|named| !record.net.paths().any(|path| named.contains(path)));
        // Once the files have been changed, another request may have told the ledger of it.
        if let Some(unknown) = unknown
            && cx.request.answers.get(&query)?.is_none()
        {
            return Err(why_unknown(task, &record, unknown).into());
        }
        let left = uncertain
            .paths()
            .filter(|path| query.changes.get(path).is_none())
            .cloned()
            .collect();
        Ok((take_out(cx, &mut tree, query)?.files, left))
    }

    fn undo(&self, cx: &Context, task: &Task, tree: TreeRecord) -> Result<Vec<ProjectPath>, Abort> {
        let mut record = cx.tx.task_changes(task.id)?;
        let mut trees = cx.tx.trees(task.mission)?;
        // A worker with a workspace may have had files of the main tree put back.
        let is_main = |other: &TreeRecord| {
            let mut files = record.reverted_in_main_tree.iter();
            other.series != tree.series
                && files.any(|(path, change)| {
                    other
                        .changes
                        .get(path)
                        .is_some_and(|it| it.after == change.after)
                })
        };
        trees.retain(|other| is_main(other) && worktrees::can_reach(cx, other));
        let mut files = Vec::new();
        let mut had_any = false;
        for mut tree in trees.into_iter().take(1).chain([tree]) {
            let reverted = record.reverted_in(&tree.series.workplace);
            let query = query(
                &tree,
                task,
                reverted.filtered(|path, _| self.is_chosen(path)),
                true,
            );
            let taken = take_out(cx, &mut tree, query)?;
            if taken.has_rolled_back {
                cx.warn("An earlier revert was cut off. The files are as they were before it.");
            }
            had_any |= !reverted.is_empty() || taken.has_rolled_back || !taken.files.is_empty();
            files.extend(taken.files);
        }
        if !had_any {
            return Code::InvalidState.refuse(
                format!("{} has not been reverted.", task.id),
                "There is nothing to undo.",
            );
        }
        Ok(files)
    }
}

/// Puts files back as they were before the task changed them. Unlike `git checkout`, that keeps the person's uncommitted
/// edits and the work of other tasks. It must follow a snapshot, in the same transaction.
pub fn put_back(cx: &Context, task: &Task, paths: &[String]) -> Result<(), Abort> {
    let record = cx.tx.task_changes(task.id)?;
    let mut files = Vec::new();
    for (tree, changes) in [
        (attempts::tree_of(cx, task)?, &record.until_submission()),
        // An isolated worker's calls go to its copy, so what has changed in the main tree is most likely the person's.
        (
            attempts::main_tree_of(cx, task)?.filter(|_| task.merges_into.is_none()),
            &record.in_main_tree,
        ),
    ] {
        let Some(mut tree) = tree.filter(|tree| worktrees::can_reach(cx, tree)) else {
            continue;
        };
        let named = tree.named(changes, paths).with_whole_moves(changes);
        let shared = named.filtered(|_, change| change.attribution == Attribution::Shared);
        if !shared.is_empty() {
            let message = format!(
                "Someone else may have edited {}.",
                text::some_of(shared.paths())
            );
            return Code::Conflict.refuse(
                message,
                "Leave it out of revert, and mention it in unresolved.",
            );
        }
        let query = query(&tree, task, named, false);
        if !query.changes.is_empty() || cx.request.answers.get(&query)?.is_some() {
            files.extend(take_out(cx, &mut tree, query)?.files);
        }
    }
    if files.is_empty() {
        cx.warn(format!(
            "Nothing was put back: you have no change to {}.",
            text::some_of(paths)
        ));
    }
    Ok(())
}

fn query(tree: &TreeRecord, task: &Task, changes: ChangeSet, is_undo: bool) -> TakeOut {
    TakeOut {
        series: tree.series.clone(),
        changes,
        revert: domain::Revert {
            task: task.id,
            is_undo,
            merge: None,
        },
    }
}

fn take_out(cx: &Context, tree: &mut TreeRecord, query: TakeOut) -> Result<TakenOut, Abort> {
    let taken = cx.need(query)?;
    // If this snapshot fails, the next one tells the ledger.
    worktrees::observe(cx, tree, Moment::AfterRevert)?;
    Ok(taken)
}

/// The refusal for a path at which the task has no change that can be taken out.
fn why_unknown(task: &Task, record: &TaskChanges, named: &ProjectPath) -> Error {
    let id = task.id;
    let covers = |changes: &ChangeSet| changes.paths().any(|path| named.contains(path));
    let (message, hint) = if covers(&record.reverted) {
        (
            format!("{named} has been reverted already."),
            format!("`hcx revert {id} --undo` puts it back."),
        )
    } else if covers(&record.in_main_tree) {
        (
            format!(
                "{named} changed in the main tree, and a revert of {id} covers only its workspace."
            ),
            "Reject the result. Its next worker can have hcx put the file back.".into(),
        )
    } else {
        (
            format!("{id} has changed nothing at {named}."),
            format!("`hcx diff {id} --stat` lists its files, from the project's root."),
        )
    };
    Code::NotFound.error(message, hint)
}
