//! Captured prompts.

use super::Tx;
use super::locks::Lock;
use crate::domain::{AgentId, Result, Source, Timestamp, Turn};

impl Tx<'_> {
    /// Stores a prompt, unless the same turn has already stored this text.
    pub fn save_source(
        &self,
        thread: &AgentId,
        turn: &str,
        text: &str,
        at: Timestamp,
        expires: Timestamp,
    ) -> Result<()> {
        self.execute("INSERT INTO sources (scope, thread, turn, text, at, expires) SELECT ?1, ?2, ?3, ?4, ?5, ?6
             WHERE NOT EXISTS (SELECT 1 FROM sources WHERE thread = ?2 AND turn = ?3 AND text = ?4)",
            (self.scope, thread, turn, text, at, expires),
        )
    }

    /// Deletes the expired prompts of every scope, and returns how many.
    pub fn drop_expired_sources(&self, now: Timestamp) -> Result<u64> {
        // Most times there are none, and then no project has to wait for another.
        if !self.value::<bool>(
            "SELECT EXISTS (SELECT 1 FROM sources WHERE expires <= ?)",
            [now],
        )? {
            return Ok(0);
        }
        self.lock(Lock::ExpiredPrompts)?;
        self.delete("DELETE FROM sources WHERE expires <= ?", [now])
    }

    /// Oldest first.
    pub fn unflushed_sources(&self, limit: u32) -> Result<Vec<Source>> {
        self.sources(
            "id > (SELECT flushed FROM scopes WHERE id = ?1) ORDER BY id LIMIT ?2",
            limit.into(),
        )
    }

    pub fn newest_unflushed_source(&self) -> Result<Option<Source>> {
        let condition = "id > (SELECT flushed FROM scopes WHERE id = ?1) ORDER BY id DESC LIMIT ?2";
        Ok(self.sources(condition, 1)?.pop())
    }

    /// Oldest first.
    pub fn sources_after(&self, id: i64) -> Result<Vec<Source>> {
        self.sources("id > ?2 ORDER BY id LIMIT 100", id)
    }

    /// The prompt that began a turn, if it was captured and has not expired.
    pub fn prompt_of(
        &self,
        thread: &AgentId,
        turn: &Turn,
        now: Timestamp,
    ) -> Result<Option<String>> {
        let sql = "SELECT text FROM sources WHERE thread = ? AND turn = ? AND scope = ? AND at >= ? AND expires > ? ORDER BY id LIMIT 1";
        let params = (
            thread,
            turn.id.as_deref().unwrap_or_default(),
            self.scope,
            turn.started_at,
            now,
        );
        Ok(self.rows(sql, params, |row| row.get(0))?.pop())
    }

    pub fn source(&self, id: i64) -> Result<Option<Source>> {
        Ok(self.sources("id = ?2", id)?.pop())
    }

    fn sources(&self, condition: &str, value: i64) -> Result<Vec<Source>> {
        let sql = format!(
            "SELECT id, at, thread, turn, text FROM sources WHERE scope = ?1 AND {condition}"
        );
        self.rows(&sql, (self.scope, value), |row| {
            Ok(Source {
                id: row.get(0)?,
                at: row.get(1)?,
                thread: row.get(2)?,
                turn: row.get(3)?,
                text: row.get(4)?,
            })
        })
    }

    pub fn set_flush_cursor(&self, source: i64) -> Result<()> {
        self.execute(
            "UPDATE scopes SET flushed = ? WHERE id = ?",
            (source, self.scope),
        )
    }
}
