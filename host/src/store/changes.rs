//! What has changed in a mission's worktrees, and for each of its tasks.

use serde_json::json;

use super::tx::Tx;
use crate::domain::{Digest, MissionId, Result, TaskChanges, TaskId, TreeRecord, Workplace};

fn key_of(workplace: &Workplace) -> Digest {
    Digest::of(json!([workplace.machine, workplace.root.to_string_lossy()]).to_string())
}

impl Tx<'_> {
    pub fn tree(&self, mission: MissionId, workplace: &Workplace) -> Result<Option<TreeRecord>> {
        self.document(
            "SELECT doc FROM worktrees WHERE scope = ? AND mission = ? AND workplace = ?",
            (self.scope, mission, key_of(workplace)),
        )
    }

    /// In the order in which the mission came to them.
    pub fn trees(&self, mission: MissionId) -> Result<Vec<TreeRecord>> {
        self.documents(
            "SELECT doc FROM worktrees WHERE scope = ? AND mission = ? ORDER BY rowid",
            (self.scope, mission),
        )
    }

    pub fn save_tree(&self, tree: &TreeRecord) -> Result<()> {
        self.execute(
            "INSERT INTO worktrees (scope, mission, workplace, doc) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (scope, mission, workplace) DO UPDATE SET doc = ?4",
            (
                self.scope,
                tree.series.mission,
                key_of(&tree.series.workplace),
                serde_json::to_string(tree)?,
            ),
        )
    }

    /// A task that no snapshot has covered gets an empty record.
    pub fn task_changes(&self, task: TaskId) -> Result<TaskChanges> {
        Ok(self
            .document(
                "SELECT doc FROM task_changes WHERE scope = ? AND task = ?",
                (self.scope, task),
            )?
            .unwrap_or_default())
    }

    pub fn save_task_changes(&self, task: TaskId, changes: &TaskChanges) -> Result<()> {
        self.execute(
            "INSERT INTO task_changes (scope, task, doc) VALUES (?1, ?2, ?3) ON CONFLICT (scope, task) DO UPDATE SET doc = ?3",
            (self.scope, task, serde_json::to_string(changes)?),
        )
    }
}
