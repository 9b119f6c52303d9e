//! Copies of the whole ledger, made and put back while it is in use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::Backup;

use super::connection::Sqlite;
use super::paths::{aside, beside, set_aside};
use crate::config::Home;
use crate::domain::{Code, Error, Result};

impl Sqlite {
    /// Writes one snapshot to a new file.
    pub fn copy_to(&self, file: &Path) -> Result<()> {
        self.connection
            .execute("VACUUM INTO ?", [file.to_string_lossy()])?;
        std::fs::File::open(file)
            .and_then(|copy| copy.sync_all())
            .map_err(|cause| Error::storage(file, cause))
    }

    /// The older copies of the ledger that restores and upgrades have left beside it.
    pub fn earlier_copies(&self) -> Vec<PathBuf> {
        let prefixes = [".aside-", ".v"].map(|suffix| {
            beside(&self.path, suffix)
                .into_os_string()
                .into_encoded_bytes()
        });
        let files = self
            .path
            .parent()
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        files
            .filter(|file| {
                prefixes
                    .iter()
                    .any(|prefix| file.as_os_str().as_encoded_bytes().starts_with(prefix))
            })
            .collect()
    }

    /// Checks the database for damage, which reads every page.
    pub fn require_sound(&self) -> Result<()> {
        let verdict: String = self
            .connection
            .query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" {
            return Ok(());
        }
        Code::StorageError.refuse(
            format!("The ledger is damaged: {verdict}."),
            "Use an earlier backup.",
        )
    }

    /// Makes this the ledger of `home`, in one transaction. Returns where the one before it is kept.
    pub fn restore_to(&self, home: &Home) -> Result<Option<PathBuf>> {
        let mut kept = None;
        let is_present = home.ledger.exists();
        let mut target =
            match Self::open(home, self.timeout).and_then(|it| it.require_sound().map(|()| it)) {
                Err(error) if error.code == Code::StorageError && is_present => {
                    kept = Some(set_aside(&home.ledger)?);
                    Self::open(home, self.timeout)?
                }
                opened => opened?,
            };
        let _lock = target.lock_writers()?;
        if is_present && kept.is_none() {
            target.copy_to(kept.insert(aside(&target.path)))?;
        }
        Backup::new(&self.connection, &mut target.connection)?.run_to_completion(
            i32::MAX,
            Duration::from_millis(20),
            None,
        )?;
        Ok(kept)
    }
}
