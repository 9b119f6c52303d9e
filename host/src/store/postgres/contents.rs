//! The bytes of artifacts. Each scope has its own copy, so that storing one never waits for another project.

use std::collections::HashSet;

use super::connection::Postgres;
use crate::domain::{Code, Digest, Result, Stored, Timestamp};
use crate::store::artifact_files::Staged;
use crate::store::backend::{Backend, Contents};
use crate::store::sql::Params;
use crate::store::tx::Tx;

impl Contents for Postgres {
    fn keep(&self, scope: i64, staged: Staged) -> Result<Stored> {
        let sql = "INSERT INTO artifact_contents (scope, sha256, bytes) VALUES (?, ?, ?)
                   ON CONFLICT (scope, sha256) DO UPDATE SET bytes = excluded.bytes, stored_at = excluded.stored_at";
        self.execute(
            sql,
            &(scope, staged.content.sha256, staged.read()?).values(),
        )?;
        Ok(staged.content)
    }

    fn holds(&self, scope: i64, sha256: Digest) -> Result<bool> {
        let sql = "SELECT true FROM artifact_contents WHERE scope = ? AND sha256 = ?";
        Ok(self.value(sql, (scope, sha256))? == Some(true))
    }

    fn read(&self, scope: i64, stored: Stored, offset: u64, max_bytes: u64) -> Result<Vec<u8>> {
        let sql = "SELECT substr(bytes, ?3 + 1, ?4) FROM artifact_contents WHERE scope = ?1 AND sha256 = ?2
                   AND CASE WHEN ?3 = 0 THEN encode(sha256(bytes), 'hex') = sha256 ELSE true END";
        let [offset, length] = [offset, max_bytes].map(|bytes| bytes.min(stored.size) as i64);
        self.value(sql, (scope, stored.sha256, offset, length))?
            .ok_or_else(|| {
                Code::StorageError.error(
                    format!(
                        "The artifact {} is missing, or no longer matches its SHA-256.",
                        stored.sha256
                    ),
                    "Storing the same content again with artifact_put repairs it.",
                )
            })
    }
}

impl Tx<'_> {
    /// Deletes the artifacts that were last stored before this time, and that no record names. It is for PostgreSQL
    /// alone, since a SQLite ledger's are files.
    pub fn drop_old_contents(&self, before: Timestamp) -> Result<Vec<Stored>> {
        let sql = "SELECT sha256, max(length(bytes)) FROM artifact_contents GROUP BY sha256 HAVING max(stored_at) < ?";
        let mut old = self.rows(sql, [before], |row| {
            Ok(Stored {
                sha256: row.get(0)?,
                size: row.get(1)?,
            })
        })?;
        let mentioned = if old.is_empty() {
            HashSet::new()
        } else {
            self.mentioned_digests()?
        };
        old.retain(|it| !mentioned.contains(&it.sha256));
        for it in &old {
            self.execute("DELETE FROM artifact_contents WHERE scope IN (SELECT id FROM scopes) AND sha256 = ?", [it.sha256])?;
            self.drop_artifact(it.sha256)?;
        }
        Ok(old)
    }
}
