//! Opens the ledger's file, and creates or upgrades it where that is needed.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::connection::{IF_DAMAGED, Sqlite};
use super::paths::{beside, set_aside};
use super::schema::{self, APPLICATION_ID, MIGRATIONS};
use crate::config::Home;
use crate::domain::{Code, Error, Result};
use crate::os::{files, lock};
use crate::store::backend::Start;
use crate::store::tx::Tx;

impl Sqlite {
    /// `timeout` bounds each wait for another writer.
    pub fn open(home: &Home, timeout: Duration) -> Result<Self> {
        let path = home
            .ledger
            .canonicalize()
            .unwrap_or_else(|_| home.ledger.clone());
        // SQLite would take an empty file for a new database, and delete the log beside it.
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Code::StorageError.refuse(
                format!("The ledger {} is empty.", path.display()),
                IF_DAMAGED,
            );
        }
        let exists = || path.exists();
        if !exists() {
            files::create_folder(&home.root)?;
            files::create_folder(path.parent().unwrap_or(&path))?;
            let _lock = lock::acquire(&beside(&path, "-lock"), timeout)?;
            if !exists() {
                // SQLite would replay the log of a ledger that is gone into the new one.
                if beside(&path, "-wal").exists() {
                    set_aside(&path)?;
                }
                create(&path, home).map_err(|error| naming(&path, error))?;
            }
        }
        connect(&path, home, timeout).map_err(|error| naming(&path, error))
    }

    /// Applies what is missing in one transaction, after copying the ledger to `<name>.v<old version>`.
    fn upgrade(&self, migrations: &[&str]) -> Result<()> {
        let connection = &self.connection;
        let current = schema::version(connection, migrations)?;
        if current == migrations.len() {
            return Ok(());
        }
        if current > 0 {
            let backup = format!("{}.v{current}", connection.path().unwrap_or_default());
            // A copy that was left by an interrupted upgrade may be partial.
            _ = std::fs::remove_file(&backup);
            connection.execute("VACUUM INTO ?", [backup])?;
        }
        let transaction =
            rusqlite::Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        for migration in migrations.iter().skip(current) {
            transaction.execute_batch(migration)?;
        }
        Tx::new(self, &Default::default(), Start::default()).convert_records(current as u32)?;
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }
}

/// Builds the ledger beside `path` and moves it in, so that no reader meets half of one.
fn create(path: &Path, home: &Home) -> Result<()> {
    let failed = |cause| Error::storage(path, cause);
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))
        .map_err(failed)?
        .into_temp_path();
    let ledger = Sqlite::new(
        Connection::open(&draft)?,
        draft.to_path_buf(),
        home.clone(),
        Duration::ZERO,
    );
    ledger
        .connection
        .pragma_update(None, "application_id", APPLICATION_ID)?;
    ledger.upgrade(MIGRATIONS)?;
    ledger
        .connection
        .pragma_update(None, "journal_mode", "WAL")?;
    ledger.connection.close().map_err(|(_, cause)| cause)?;
    draft.persist(path).map_err(|cause| failed(cause.error))
}

fn connect(path: &Path, home: &Home, timeout: Duration) -> Result<Sqlite> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(timeout)?;
    // Not checkpointing on close also keeps the -wal and -shm files, which a sandboxed reader needs
    // and cannot create.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Without this, SQLite plans a query that has a range or a limit anew whenever its parameters are set.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
    let ledger = Sqlite::new(connection, path.into(), home.clone(), timeout);
    if schema::version(&ledger.connection, MIGRATIONS)? < MIGRATIONS.len() {
        let _lock = ledger.lock_writers()?;
        ledger.upgrade(MIGRATIONS)?;
    }
    Ok(ledger)
}

fn naming(path: &Path, error: Error) -> Error {
    Error {
        message: error
            .message
            .replacen("The ledger", &format!("The ledger {}", path.display()), 1),
        ..error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_is_all_or_nothing_and_backed_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger.sqlite");
        let ledger = Sqlite::open(&Home::at(folder.path().into()), Duration::ZERO).unwrap();
        let connection = &ledger.connection;
        connection
            .execute("INSERT INTO scopes (name) VALUES ('kept')", [])
            .unwrap();
        let name = |connection: &Connection| -> String {
            connection
                .query_row("SELECT name FROM scopes", [], |row| row.get(0))
                .unwrap()
        };
        let next = [MIGRATIONS, &["UPDATE scopes SET name = 'upgraded'"]].concat();
        let broken = [&next[..], &["NOT SQL"]].concat();

        assert!(ledger.upgrade(&broken).is_err());
        assert_eq!(
            (name(connection), schema::version(connection, &next)),
            ("kept".into(), Ok(MIGRATIONS.len()))
        );

        ledger.upgrade(&next).unwrap();
        assert_eq!(name(connection), "upgraded");
        let backup = Connection::open(format!("{}.v{}", path.display(), MIGRATIONS.len())).unwrap();
        assert_eq!(name(&backup), "kept");
        assert!(
            schema::version(connection, MIGRATIONS)
                .unwrap_err()
                .message
                .contains("newer hcx")
        );
    }
}
