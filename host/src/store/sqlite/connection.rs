//! Opens the ledger and runs transactions on it, safely beside any number of other processes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::schema::{self, MIGRATIONS};
use crate::config::Home;
use crate::domain::{Code, Error, Result, Scope};
use crate::os::{files, lock};
use crate::store::Tx;

/// Every process that opens an idle ledger reads its whole log, so the log is kept short.
const MAX_LOG_BYTES: u64 = 256 << 10;

const IF_DAMAGED: &str =
    "If it is damaged, run `hcx restore --force` with a backup, or move it aside to start afresh.";

pub struct Ledger {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) timeout: Duration,
}

impl Ledger {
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
                schema::create(&path).map_err(|error| naming(&path, error))?;
            }
        }
        let connection = connect(&path, timeout).map_err(|error| naming(&path, error))?;
        Ok(Self {
            connection,
            path,
            timeout,
        })
    }

    /// Runs `work` on one snapshot, without the write lock.
    pub fn read<T>(&self, scope: &Scope, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Deferred)?;
        work(&Tx::find(&transaction, scope)?)
    }

    /// Commits all that `work` writes, or none of it.
    pub fn write<T, E: From<Error>>(
        &self,
        scope: &Scope,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write_across(|tx| work(&tx.within(scope)?))
    }

    /// As `write`, in no scope.
    pub fn write_across<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Tx) -> Result<T, E>,
    ) -> Result<T, E> {
        let _lock = lock::acquire(&beside(&self.path, "-lock"), self.timeout)?;
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
                .map_err(Error::from)?;
        // A newer hcx may have upgraded the ledger since it was opened.
        schema::version(&transaction, MIGRATIONS)?;
        let result = work(&Tx {
            connection: &transaction,
            scope: 0,
            clock_lead: 0,
        })?;
        transaction.commit().map_err(Error::from)?;
        if beside(&self.path, "-wal")
            .metadata()
            .is_ok_and(|log| log.len() > MAX_LOG_BYTES)
            && let Err(cause) = self.shorten_log()
        {
            tracing::debug!("the ledger's log was not shortened: {cause}");
        }
        Ok(result)
    }

    /// A value that changes with every write, unless two fall within one tick of the file system's
    /// clock.
    pub fn stamp(&self) -> String {
        let log = beside(&self.path, "-wal").metadata();
        log.map(|log| {
            let (seconds, nanoseconds) = files::modified_at(&log);
            format!("{seconds}.{nanoseconds} {}", log.len())
        })
        .unwrap_or_default()
    }

    /// Rewrites the file and empties its log, so that nothing deleted is left in either.
    pub fn scrub(&self) -> Result<()> {
        let _lock = lock::acquire(&beside(&self.path, "-lock"), self.timeout)?;
        self.connection.execute_batch("VACUUM")?;
        let is_held: bool =
            self.connection
                .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_held {
            return Code::Busy.refuse(
                "A reader still holds the old pages on disk.",
                "Run this again.",
            );
        }
        Ok(())
    }

    fn shorten_log(&self) -> rusqlite::Result<()> {
        // Readers are not waited for; a later write will find a quiet moment.
        self.connection.busy_timeout(Duration::ZERO)?;
        let outcome = self
            .connection
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        self.connection.busy_timeout(self.timeout).and(outcome)
    }
}

fn connect(path: &Path, timeout: Duration) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(timeout)?;
    // Not checkpointing on close also keeps the -wal and -shm files, which a sandboxed reader needs
    // and cannot create.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
    if schema::version(&connection, MIGRATIONS)? < MIGRATIONS.len() {
        let _lock = lock::acquire(&beside(path, "-lock"), timeout)?;
        schema::upgrade(&mut connection, MIGRATIONS)?;
    }
    Ok(connection)
}

/// A name beside the ledger that no file has yet.
pub(super) fn aside(path: &Path) -> PathBuf {
    let mut names = (1..).map(|number| beside(path, &format!(".aside-{number}")));
    names
        .find(|name| !name.exists() && !beside(name, "-wal").exists())
        .unwrap_or_default()
}

/// Renames a ledger that cannot be used, with its log, and returns the new name.
pub(super) fn set_aside(path: &Path) -> Result<PathBuf> {
    let name = aside(path);
    for suffix in ["", "-wal", "-shm"]
        .into_iter()
        .filter(|suffix| beside(path, suffix).exists())
    {
        std::fs::rename(beside(path, suffix), beside(&name, suffix))
            .map_err(|cause| Error::storage(path, cause))?;
    }
    Ok(name)
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn naming(path: &Path, error: Error) -> Error {
    Error {
        message: error
            .message
            .replacen("The ledger", &format!("The ledger {}", path.display()), 1),
        ..error
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let hint = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => return lock::busy(),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                "Check the permissions of hcx's home. From a sandboxed shell, use hcx's MCP tools instead."
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                "Check the disk's free space, then try again."
            }
            _ => IF_DAMAGED,
        };
        Code::StorageError.error(format!("The ledger failed: {cause}."), hint)
    }
}
