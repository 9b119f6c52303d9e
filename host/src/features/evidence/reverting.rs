//! The ledger's part of `hcx revert`: saying what to take out, and recording that it was.
//!
//! The files are changed by the command itself, and not by a query, so that no tool call can ever lead to that.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::{
    ChangeSet, Code, Error, EventKind, ProjectPath, Result, Series, Task, TaskChanges, TaskId,
    TreeRecord, text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::attempts;
use crate::features::changes::watching::{self, Moment};

const CALLERS: Callers = Callers::OperatorWrites("revert a task");

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub task_id: TaskId,
    /// If any are given, only the changes at or under these are taken out, uncertain ones included.
    pub paths: Vec<ProjectPath>,
    pub undo: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Planned {
    #[schemars(with = "Value")]
    pub series: Series,
    pub changes: ChangeSet,
    /// The uncertain changes that are left alone.
    pub left: Vec<ProjectPath>,
}

fn tree_of(cx: &Context, task: &Task) -> Result<TreeRecord> {
    attempts::tree_of(cx, task)?.ok_or_else(|| {
        Code::NotFound.error(
            format!("hcx has no snapshots of {}.", task.id),
            "Take its changes out with git.",
        )
    })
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
            "Restore it with git.".into(),
        )
    } else {
        (
            format!("{id} has changed nothing at {named}."),
            format!("`hcx diff {id} --stat` lists its files, from the project's root."),
        )
    };
    Code::NotFound.error(message, hint)
}

impl Operation for Plan {
    const NAME: &str = "revert_plan";
    const ABOUT: &str = "The changes that reverting a task would take out.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = CALLERS;
    type Reply = Planned;

    fn apply(&self, cx: &Context) -> Result<Planned, Abort> {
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
        let mut tree = tree_of(cx, &task)?;
        if cx.tx.mission(task.mission)?.is_open() {
            watching::require_seen(cx, watching::observe(cx, &mut tree, Moment::Now)?)?;
        }
        let record = cx.tx.task_changes(task.id)?;
        let is_named = |path: &ProjectPath| self.paths.iter().any(|named| named.contains(path));
        let is_chosen = |path: &ProjectPath| self.paths.is_empty() || is_named(path);
        if self.undo {
            if record.reverted.is_empty() {
                return Code::InvalidState.refuse(
                    format!("{} has not been reverted.", task.id),
                    "There is nothing to undo.",
                );
            }
            return Ok(Planned {
                series: tree.series,
                changes: record.reverted.filtered(|path, _| is_chosen(path)),
                left: vec![],
            });
        }
        if let Some(unknown) = self
            .paths
            .iter()
            .find(|named| !record.net.paths().any(|path| named.contains(path)))
        {
            return Err(why_unknown(&task, &record, unknown).into());
        }
        let own = record.own();
        let uncertain = record.net.filtered(|path, _| own.get(path).is_none());
        let changes = ChangeSet::sum([
            &own.filtered(|path, _| is_chosen(path)),
            &uncertain.filtered(|path, _| is_named(path)),
        ]);
        let left = uncertain
            .paths()
            .filter(|path| !is_named(path))
            .cloned()
            .collect();
        Ok(Planned {
            series: tree.series,
            changes,
            left,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub task_id: TaskId,
    /// What was done to the files.
    pub done: ChangeSet,
    pub undo: bool,
}

impl Operation for Record {
    const NAME: &str = "revert_record";
    const ABOUT: &str = "Record that a task was reverted.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = CALLERS;
    const BULK: &[&str] = &["done"];
    type Reply = Value;

    fn apply(&self, cx: &Context) -> Result<Value, Abort> {
        let task = cx.tx.task(self.task_id)?;
        let mut tree = tree_of(cx, &task)?;
        if cx.tx.mission(task.mission)?.is_open() {
            watching::observe_without(cx, &mut tree, Moment::Now, &self.done)?;
        }
        let mut record = cx.tx.task_changes(task.id)?;
        record.reverted = if self.undo {
            record
                .reverted
                .filtered(|path, _| self.done.get(path).is_none())
        } else {
            ChangeSet::sum([&record.reverted, &self.done])
        };
        // Only a task that can still be reviewed has its changes recomputed. An ended one keeps its history.
        if task.state().is_live() {
            record.recompute_net(&tree);
            record.edited_at = tree.latest;
        }
        cx.tx.save_task_changes(task.id, &record)?;
        let kind = if self.undo {
            EventKind::RevertUndone
        } else {
            EventKind::ChangesReverted
        };
        cx.log(
            &task,
            kind,
            json!({ "text": text::some_of(self.done.paths()) }),
        )?;
        Ok(json!({}))
    }
}
