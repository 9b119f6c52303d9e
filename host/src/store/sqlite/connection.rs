//! Runs statements and transactions on the ledger's file, safely beside any number of other processes.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode};

use super::paths::beside;
use super::schema::{self, MIGRATIONS};
use crate::config::Home;
use crate::domain::{BusName, Code, Error, Result, Scope};
use crate::os::{files, lock};
use crate::store::backend::{Backend, Begin, RowSink, Savepoint, Start};
use crate::store::locks::Lock;
use crate::store::mail_signal::MailSignal;
use crate::store::record_tables::Known;
use crate::store::sql::{Row, Value, damaged};
use crate::store::tx::Tx;

/// Every process that opens an idle ledger reads its whole log, so the log is kept short.
const MAX_LOG_BYTES: u64 = 256 << 10;

/// While a server or `hcx mcp` has the ledger open, nobody reads the log to open it. SQLite then reuses the log from about 4 MiB on,
/// and this is reached only if readers keep it from that.
const MAX_LOG_BYTES_IN_A_SERVER: u64 = 32 << 20;

pub const IF_DAMAGED: &str =
    "If it is damaged, run `hcx restore --force` with a backup, or move it aside to start afresh.";

pub struct Sqlite {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) home: Home,
    pub(super) timeout: Duration,
    /// For a connection in a pool, the identity of the file that it opened.
    kept_open: Option<(u64, u64)>,
    /// The connections of one pool share this.
    writers: Arc<lock::Queue>,
    /// Held for the length of a write.
    writers_lock: RefCell<Option<(File, lock::Head)>>,
    /// The names that the present transaction has sent mail to.
    addressed: RefCell<Vec<BusName>>,
    carried: RefCell<Known>,
    /// As of the last transaction. SQLite changes it whenever another connection has written.
    data_version: Cell<Option<i64>>,
}

impl Sqlite {
    pub(super) fn new(
        connection: Connection,
        path: PathBuf,
        home: Home,
        timeout: Duration,
    ) -> Self {
        // This is more than there are queries, so none is ever prepared twice.
        connection.set_prepared_statement_cache_capacity(256);
        Self {
            connection,
            path,
            home,
            timeout,
            kept_open: None,
            writers: Arc::default(),
            writers_lock: RefCell::default(),
            addressed: RefCell::default(),
            carried: RefCell::default(),
            data_version: Cell::default(),
        }
    }

    pub(in crate::store) fn keep_open(self, writers: Arc<lock::Queue>) -> Self {
        Self {
            writers,
            kept_open: files::identity(&self.path),
            ..self
        }
    }

    /// Whether the file that it has open is still the ledger, and has not been moved or deleted.
    pub(in crate::store) fn is_current(&self) -> bool {
        self.kept_open.is_some() && self.kept_open == files::identity(&self.home.ledger)
    }

    pub(in crate::store) fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.timeout = timeout;
        Ok(self.connection.busy_timeout(timeout)?)
    }

    pub(super) fn lock_writers(&self) -> Result<(File, lock::Head)> {
        let started = Instant::now();
        let head = self.writers.wait(self.timeout)?;
        let left = self.timeout.saturating_sub(started.elapsed());
        Ok((lock::acquire(&beside(&self.path, "-lock"), left)?, head))
    }

    fn bind(&self, sql: &str, params: &[Value]) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for (number, param) in (1..=statement.parameter_count()).zip(params) {
            let value = match param {
                Value::Null => ValueRef::Null,
                Value::Integer(number) => ValueRef::Integer(*number),
                Value::Real(number) => ValueRef::Real(*number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                Value::Bytes(bytes) => ValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter(number, value)?;
        }
        Ok(statement)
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

impl Backend for Sqlite {
    fn carried(&self) -> Option<&RefCell<Known>> {
        self.kept_open.map(|_| &self.carried)
    }

    fn execute(&self, sql: &str, params: &[Value]) -> Result<()> {
        self.bind(sql, params)?.raw_execute()?;
        Ok(())
    }

    fn query(&self, sql: &str, params: &[Value], each: &mut RowSink) -> Result<()> {
        let mut statement = self.bind(sql, params)?;
        let columns = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| read(row.get_ref(column)?));
            if each(&Row(values.collect::<Result<_>>()?))? == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(())
    }

    fn begin(&self, begin: Begin, scope: &Scope) -> Result<Start> {
        match begin {
            Begin::Read => self.execute("BEGIN", &[])?,
            Begin::Write(_) | Begin::Exclusive => {
                self.writers_lock.replace(Some(self.lock_writers()?));
                self.execute("BEGIN IMMEDIATE", &[])?;
            }
        }
        let version = self
            .connection
            .prepare_cached("PRAGMA data_version")?
            .query_row([], |row| row.get(0))?;
        if self.data_version.get() != Some(version) {
            self.carried.take();
            // The writer may have been a newer hcx, which has upgraded the ledger.
            schema::version(&self.connection, MIGRATIONS)?;
            self.data_version.set(Some(version));
        }
        let records = Default::default();
        let tx = Tx::new(self, &records, Start::default()).find(scope)?;
        Ok(Start {
            scope: tx.scope,
            clock_lead: tx.clock_lead,
            ..Start::default()
        })
    }

    /// The one lock that a write began with covers everything.
    fn lock(&self, _: Lock) -> Result<()> {
        Ok(())
    }

    fn locks_to_start_with(&self) -> Option<Vec<Lock>> {
        None
    }

    fn savepoint(&self, step: Savepoint) -> Result<()> {
        step.statements()
            .iter()
            .try_for_each(|sql| self.execute(sql, &[]))
    }

    /// After a failure such as a full disk, SQLite has rolled everything back itself.
    fn has_failed(&self) -> bool {
        self.connection.is_autocommit()
    }

    fn commit(&self) -> Result<()> {
        self.execute("COMMIT", &[])?;
        let log = beside(&self.path, "-wal").metadata();
        let max_bytes = if self.kept_open.is_some() {
            MAX_LOG_BYTES_IN_A_SERVER
        } else {
            MAX_LOG_BYTES
        };
        if log.is_ok_and(|log| log.len() > max_bytes)
            && let Err(cause) = self.shorten_log()
        {
            tracing::debug!("the ledger's log was not shortened: {cause}");
        }
        self.writers_lock.take();
        for name in self.addressed.take() {
            MailSignal::send(&self.home, &name);
        }
        Ok(())
    }

    fn end(&self) {
        if !self.connection.is_autocommit() {
            _ = self.execute("ROLLBACK", &[]);
        }
        self.writers_lock.take();
        self.addressed.take();
    }

    fn signal_mail(&self, name: &BusName) -> Result<()> {
        self.addressed.borrow_mut().push(name.clone());
        Ok(())
    }

    /// Two writes within one tick of the file system's clock may give the same stamp.
    fn stamp(&self) -> Result<String> {
        let log = beside(&self.path, "-wal").metadata();
        Ok(log
            .map(|log| {
                let (seconds, nanoseconds) = files::modified_at(&log);
                format!("{seconds}.{nanoseconds} {}", log.len())
            })
            .unwrap_or_default())
    }

    /// Rewrites the file and empties its log, so that nothing deleted is left in either.
    fn scrub(&self) -> Result<()> {
        let _lock = self.lock_writers()?;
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
}

fn read(value: ValueRef<'_>) -> Result<Value<'_>> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(damaged)?.into()),
    })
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
