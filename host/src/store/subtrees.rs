//! Each task's `Subtree`, which saving a task keeps up to date all the way to its mission.

use super::Tx;
use super::record_tables::Table;
use crate::domain::{MissionId, Result, Subtree, Task, TaskId};

/// Where a row's key holds a task, the mission itself is task 0.
pub(super) fn task_or_zero(task: Option<TaskId>) -> TaskId {
    task.unwrap_or(TaskId(0))
}

impl Tx<'_> {
    /// The subtree of a task, or of the mission if `task` is None.
    pub fn subtree(&self, mission: MissionId, task: Option<TaskId>) -> Result<Subtree> {
        let sql = "SELECT doc FROM subtrees WHERE scope = ? AND mission = ? AND task = ?";
        Ok(self
            .record(
                Table::Subtrees,
                sql,
                (self.scope, mission, task_or_zero(task)),
            )?
            .unwrap_or_default())
    }

    fn save_subtree(
        &self,
        mission: MissionId,
        task: Option<TaskId>,
        subtree: &Subtree,
    ) -> Result<()> {
        let sql = "INSERT INTO subtrees (scope, mission, task, doc) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (scope, mission, task) DO UPDATE SET doc = ?4";
        let task = task_or_zero(task);
        self.change_record(
            Table::Subtrees,
            (self.scope, mission, task),
            *subtree,
            move |tx, subtree| {
                tx.execute(
                    sql,
                    (tx.scope, mission, task, serde_json::to_string(subtree)?),
                )
            },
        )
    }

    pub(super) fn count_new_child(&self, task: &Task) -> Result<()> {
        let mut parent = self.subtree(task.mission, task.parent)?;
        parent.children += 1;
        self.save_subtree(task.mission, task.parent, &parent)
    }

    /// Passes a change in what the task holds on to its ancestors, for as far as it makes a difference.
    pub(super) fn update_subtrees(&self, task: &Task) -> Result<()> {
        self.update_subtrees_from(task, self.subtree(task.mission, Some(task.id))?)
    }

    /// `before` is the task's own subtree, as it is stored.
    pub(super) fn update_subtrees_from(&self, task: &Task, mut before: Subtree) -> Result<()> {
        let mut id = Some(task.id);
        let mut after = before.following(task);
        while after != before {
            self.save_subtree(task.mission, id, &after)?;
            let held_before = before.held();
            let held_after = after.held();
            if id.is_none() || held_before == held_after {
                break;
            }
            id = after.parent;
            before = self.subtree(task.mission, id)?;
            after = before.with_child_holding(held_before, held_after);
        }
        Ok(())
    }

    /// Computes the subtrees for a ledger of format 1, which did not keep them.
    pub(super) fn fill_subtrees(&self) -> Result<()> {
        const BATCH: u32 = 1_000;
        for scope in self.scopes()? {
            let tx = self.within(&scope)?;
            let sql = "SELECT doc FROM tasks WHERE scope = ? AND id > ? ORDER BY id LIMIT ?";
            let mut last = TaskId(0);
            loop {
                let tasks: Vec<Task> = tx.documents(sql, (tx.scope, last, BATCH))?;
                for task in &tasks {
                    tx.count_new_child(task)?;
                    tx.update_subtrees(task)?;
                }
                let Some(task) = tasks.last() else { break };
                last = task.id;
            }
        }
        Ok(())
    }
}
