use super::Tx;
use crate::domain::{Code, Memory, MemoryId, MemoryState, Result};

impl Tx<'_> {
    pub fn next_memory_id(&self) -> Result<MemoryId> {
        self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM memories WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn memory(&self, id: MemoryId) -> Result<Memory> {
        self.document(
            "SELECT doc FROM memories WHERE scope = ? AND id = ?",
            (self.scope, id),
        )?
        .ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no memory {id}."),
                "Search for it.",
            )
        })
    }

    /// The memories with the same text, in any state.
    pub fn memories_saying(&self, text: &str) -> Result<Vec<Memory>> {
        self.documents(
            "SELECT doc FROM memories WHERE scope = ? AND digest = ? ORDER BY id",
            (self.scope, Memory::digest_of(text)),
        )
    }

    /// Newest first.
    pub fn memories(
        &self,
        state: Option<MemoryState>,
        before: Option<MemoryId>,
        limit: u32,
    ) -> Result<Vec<Memory>> {
        let condition = if state.is_some() {
            "state = ?2"
        } else {
            "true"
        };
        let sql = format!(
            "SELECT doc FROM memories WHERE scope = ?1 AND {condition} AND id < ?3 ORDER BY id DESC LIMIT ?4"
        );
        self.documents(
            &sql,
            (
                self.scope,
                state.map(|it| it.to_string()),
                before.unwrap_or(MemoryId(u32::MAX)),
                limit,
            ),
        )
    }

    pub fn count_memories_in(&self, state: MemoryState) -> Result<u32> {
        self.value(
            "SELECT count(*) FROM memories WHERE scope = ? AND state = ?",
            (self.scope, state.to_string()),
        )
    }

    /// Oldest first, the present one included.
    pub fn revisions(&self, id: MemoryId) -> Result<Vec<Memory>> {
        self.documents(
            "SELECT doc FROM memory_revisions WHERE scope = ? AND id = ? ORDER BY revision",
            (self.scope, id),
        )
    }

    pub fn save_memory(&self, memory: &Memory) -> Result<()> {
        let doc = serde_json::to_string(memory)?;
        let entry = self.value(
            "INSERT INTO memories (scope, id, state, digest, terms, weight, doc) VALUES (?1, ?2, ?3, ?4, '', 0, ?5)
             ON CONFLICT (scope, id) DO UPDATE SET state = ?3, digest = ?4, doc = ?5 RETURNING entry",
            (self.scope, memory.id, memory.state.to_string(), Memory::digest_of(&memory.text), &doc),
        )?;
        self.drop_memory_vector(memory.id)?;
        self.index_memory(
            entry,
            (memory.state == MemoryState::Active).then_some(&memory.text),
        )?;
        self.execute(
            "INSERT INTO memory_revisions (scope, id, revision, doc) VALUES (?, ?, ?, ?)",
            (self.scope, memory.id, memory.revision, doc),
        )
    }

    /// Deletes a memory's revisions and these prompts, and stores `tombstone`. The text stays in
    /// free pages until `Ledger::scrub`.
    pub fn erase_memory(&self, tombstone: &Memory, sources: &[i64]) -> Result<()> {
        sources
            .iter()
            .try_for_each(|id| self.execute("DELETE FROM sources WHERE id = ?", [id]))?;
        self.execute(
            "DELETE FROM memory_revisions WHERE scope = ? AND id = ?",
            (self.scope, tombstone.id),
        )?;
        self.save_memory(tombstone)?;
        self.prepare_to_write()?;
        self.backend.purge_terms()
    }
}
