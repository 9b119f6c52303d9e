//! Finds, in every scope, the rows that nothing needs any more.

use std::collections::HashSet;

use super::{Stored, Tx};
use crate::domain::{Digest, Result, Timestamp};

impl Tx<'_> {
    pub fn all_artifacts(&self) -> Result<Vec<Stored>> {
        self.rows("SELECT DISTINCT sha256, size FROM artifacts", [], |row| {
            Ok(Stored { sha256: row.get(0)?, size: row.get::<_, i64>(1)?.unsigned_abs() })
        })
    }

    /// Every digest that a record holds, in a field or in its text.
    pub fn mentioned_digests(&self) -> Result<HashSet<Digest>> {
        let mut mentioned = HashSet::new();
        for table in ["missions", "tasks", "messages", "memory_revisions", "handoffs", "contracts"] {
            self.rows(&format!("SELECT doc FROM {table}"), [], |row| {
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
        self.execute("DELETE FROM artifacts WHERE scope IN (SELECT id FROM scopes) AND sha256 = ?", [sha256])
    }

    pub fn has_artifact(&self, sha256: Digest) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM artifacts WHERE scope IN (SELECT id FROM scopes) AND sha256 = ?)",
            [sha256],
        )
    }

    /// None while nothing has happened in this ledger.
    pub fn first_event_at(&self) -> Result<Option<Timestamp>> {
        self.value("SELECT min(at) FROM events WHERE scope IN (SELECT id FROM scopes) AND seq = 1", [])
    }

    /// Returns how many there were.
    pub fn drop_receipts(&self, before: Timestamp) -> Result<u64> {
        self.execute("DELETE FROM receipts WHERE at < ?", [before]).map(|()| self.connection.changes())
    }
}
