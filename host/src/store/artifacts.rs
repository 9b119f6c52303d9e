//! The rows that say which scopes may read an artifact, and the way to its content.

use super::Tx;
use super::artifact_files::Staged;
use crate::domain::{Code, Digest, Result, Stored};

impl Tx<'_> {
    /// Moves staged content into the store, ahead of the row that makes it visible.
    pub fn keep_content(&self, staged: Staged) -> Result<Stored> {
        self.prepare_to_write()?;
        self.backend.keep(self.scope, staged)
    }

    pub fn holds_content(&self, sha256: Digest) -> Result<bool> {
        self.backend.holds(self.scope, sha256)
    }

    /// Fails if the content is missing or damaged.
    pub fn read_content(&self, stored: Stored, offset: u64, max_bytes: u64) -> Result<Vec<u8>> {
        self.backend.read(self.scope, stored, offset, max_bytes)
    }

    pub fn save_artifact(&self, stored: Stored, media_type: Option<&str>) -> Result<()> {
        self.execute(
            "INSERT INTO artifacts (scope, sha256, size, media_type) VALUES (?, ?, ?, ?)
             ON CONFLICT (scope, sha256) DO UPDATE SET media_type = coalesce(artifacts.media_type, excluded.media_type)",
            (self.scope, stored.sha256, stored.size as i64, media_type),
        )
    }

    /// `prefix` is in lower-case hex digits.
    pub fn artifacts_starting_with(&self, prefix: &str, limit: u32) -> Result<Vec<Digest>> {
        // Every hex digit sorts before `g`.
        let sql = "SELECT sha256 FROM artifacts WHERE scope = ?1 AND sha256 >= ?2 AND sha256 < ?2 || 'g' ORDER BY sha256 LIMIT ?3";
        self.rows(sql, (self.scope, prefix, limit), |row| row.get(0))
    }

    /// An artifact's size and media type.
    pub fn artifact(&self, sha256: Digest) -> Result<(u64, Option<String>)> {
        let sql = "SELECT size, media_type FROM artifacts WHERE scope = ? AND sha256 = ?";
        let found = self.rows(sql, (self.scope, sha256), |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        found.into_iter().next().ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no artifact {sha256}."),
                "Store it with artifact_put.",
            )
        })
    }
}
