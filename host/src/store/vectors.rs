//! The vectors of memories and tasks. Each is tagged with its model, and counts as missing under any other.

use super::Tx;
use crate::domain::{Digest, Memory, MemoryId, Result, TaskId, Vector};

impl Tx<'_> {
    pub fn each_memory_vector(
        &self,
        model: Digest,
        mut visit: impl FnMut(MemoryId, &Vector),
    ) -> Result<()> {
        let sql = "SELECT id, vector FROM memory_vectors WHERE scope = ? AND model = ?";
        self.each_row(sql, (self.scope, model), |row| {
            visit(row.get(0)?, &Vector(row.get(1)?));
            Ok(())
        })
    }

    pub fn count_memory_vectors(&self, model: Digest) -> Result<u32> {
        let sql = "SELECT count(*) FROM memory_vectors WHERE scope = ? AND model = ?";
        self.value(sql, (self.scope, model))
    }

    /// The active memories that have no vector by this model, newest first.
    pub fn memories_without_vector(
        &self,
        model: Digest,
        before: Option<MemoryId>,
        limit: u32,
    ) -> Result<Vec<Memory>> {
        let sql = "SELECT doc FROM memories m WHERE scope = ?1 AND state = 'active' AND id < ?3
                   AND NOT EXISTS (SELECT 1 FROM memory_vectors v WHERE v.scope = ?1 AND v.id = m.id AND v.model = ?2)
                   ORDER BY id DESC LIMIT ?4";
        self.documents(
            sql,
            (
                self.scope,
                model,
                before.unwrap_or(MemoryId(u32::MAX)),
                limit,
            ),
        )
    }

    pub fn save_memory_vector(&self, id: MemoryId, model: Digest, vector: &Vector) -> Result<()> {
        let sql = "INSERT INTO memory_vectors (scope, id, model, vector) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (scope, id) DO UPDATE SET model = ?3, vector = ?4";
        self.execute(sql, (self.scope, id, model, &vector.0))
    }

    pub(super) fn drop_memory_vector(&self, id: MemoryId) -> Result<()> {
        self.execute(
            "DELETE FROM memory_vectors WHERE scope = ? AND id = ?",
            (self.scope, id),
        )
    }

    pub fn task_vector(&self, task: TaskId, model: Digest) -> Result<Option<Vector>> {
        let sql = "SELECT vector FROM task_vectors WHERE scope = ? AND task = ? AND model = ?";
        let mut found = self.rows(sql, (self.scope, task, model), |row| row.get(0))?;
        Ok(found.pop().map(Vector))
    }

    pub fn save_task_vector(&self, task: TaskId, model: Digest, vector: &Vector) -> Result<()> {
        let sql = "INSERT INTO task_vectors (scope, task, model, vector) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (scope, task) DO UPDATE SET model = ?3, vector = ?4";
        self.execute(sql, (self.scope, task, model, &vector.0))
    }

    /// In every scope.
    pub fn drop_vectors(&self) -> Result<()> {
        self.execute("DELETE FROM memory_vectors", ())?;
        self.execute("DELETE FROM task_vectors", ())
    }
}
