//! A SQLite ledger keeps its artifacts as files, which all of its scopes share.

use std::io::Read;

use super::connection::Sqlite;
use crate::domain::{Digest, Error, Result, Stored};
use crate::store::artifact_files::{Artifacts, Staged};
use crate::store::backend::Contents;

impl Contents for Sqlite {
    fn keep(&self, _: i64, staged: Staged) -> Result<Stored> {
        Artifacts::of(&self.home).keep(staged)
    }

    fn holds(&self, _: i64, sha256: Digest) -> Result<bool> {
        Ok(Artifacts::of(&self.home).path_of(sha256).exists())
    }

    fn read(&self, _: i64, stored: Stored, offset: u64, max_bytes: u64) -> Result<Vec<u8>> {
        let file = Artifacts::of(&self.home).open(stored.sha256, stored.size, offset)?;
        let mut bytes = Vec::new();
        let read = file.take(max_bytes).read_to_end(&mut bytes);
        read.map_err(|cause| Error::storage(&self.home.artifacts, cause))?;
        Ok(bytes)
    }
}
