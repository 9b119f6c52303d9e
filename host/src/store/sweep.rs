//! Finds, in every scope, the rows that nothing needs any more.

use std::collections::HashSet;

use super::Tx;
use crate::domain::{Digest, Result, Stored, Timestamp};

impl Tx<'_> {
    pub fn all_artifacts(&self) -> Result<Vec<Stored>> {
        self.rows("SELECT DISTINCT sha256, size FROM artifacts", (), |row| {
            Ok(Stored {
                sha256: row.get(0)?,
                size: row.get(1)?,
            })
        })
    }

    /// Every digest that a record holds, in a field or in its text.
    pub fn mentioned_digests(&self) -> Result<HashSet<Digest>> {
        let mut mentioned = HashSet::new();
        for table in [
            "missions",
            "tasks",
            "messages",
            "memory_revisions",
            "handoffs",
            "contracts",
            "worktrees",
            "task_changes",
        ] {
            self.each_row(&format!("SELECT doc FROM {table}"), (), |row| {
                let doc: String = row.get(0)?;
                mentioned.extend(
                    doc.split(|c: char| !c.is_ascii_hexdigit())
                        .filter_map(|word| word.parse::<Digest>().ok()),
                );
                Ok(())
            })?;
        }
        Ok(mentioned)
    }

    pub fn drop_artifact(&self, sha256: Digest) -> Result<()> {
        self.execute(
            "DELETE FROM artifacts WHERE scope IN (SELECT id FROM scopes) AND sha256 = ?",
            [sha256],
        )
    }

    pub fn has_artifact(&self, sha256: Digest) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM artifacts WHERE scope IN (SELECT id FROM scopes) AND sha256 = ?)",
            [sha256],
        )
    }

    /// None while nothing has happened in this ledger.
    pub fn first_event_at(&self) -> Result<Option<Timestamp>> {
        self.value(
            "SELECT min(at) FROM events WHERE scope IN (SELECT id FROM scopes) AND seq = 1",
            (),
        )
    }

    /// Deletes old decisions, except those of open missions. Returns how many were deleted.
    pub fn drop_decisions(&self, before: Timestamp) -> Result<u64> {
        let sql = "DELETE FROM decisions WHERE at < ? AND NOT EXISTS (SELECT 1 FROM missions m
                   WHERE m.scope = decisions.scope AND m.id = decisions.mission AND state IN ('active', 'paused'))";
        self.delete(sql, [before])
    }

    /// Deletes old messages, and returns how many. It keeps unread mail, open tasks, and the newest
    /// message, from which the next id is counted.
    pub fn drop_messages(&self, before: Timestamp) -> Result<u64> {
        let sql = "DELETE FROM messages WHERE sent_at < ?1 AND id < (SELECT max(id) FROM messages)
                   AND state != 'unread' AND NOT (state = 'claimed' AND kind = 'task')
                   AND coalesce((SELECT reply.sent_at FROM messages reply
                                 WHERE reply.id = messages.answer), 0) < ?1";
        self.delete(sql, [before])
    }

    /// Deletes old receipts, and returns how many.
    pub fn drop_receipts(&self, before: Timestamp) -> Result<u64> {
        self.delete("DELETE FROM receipts WHERE at < ?", [before])
    }
}
