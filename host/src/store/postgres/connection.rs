//! Runs statements and transactions on PostgreSQL.
//!
//! A statement that returns nothing is held back, and sent along with the next one that does, or with the commit. So a
//! transaction costs one round trip for each thing that it reads, and none for what it writes.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Duration;

use super::address::Database;
use super::failure::Failure;
use super::listener::MAIL_CHANNEL;
use super::pooler;
use super::schema::{self, IfEmpty, WHOLE_LEDGER};
use super::session::{Session, Statement};
use crate::domain::{BusName, Code, Digest, Error, Result, Scope, Timestamp};
use crate::os::lock;
use crate::store::Tx;
use crate::store::backend::{Backend, Begin, RowSink, Savepoint, Start};
use crate::store::locks::Lock;
use crate::store::sql::{FromValue, Params, Value, damaged};

/// What has been held back is sent once there is this much.
const MAX_HELD_BYTES: usize = 256 << 10;

/// The time that a statement may take for its own work, beyond any wait for a lock.
const WORKING_TIME: Duration = Duration::from_secs(10);

pub struct Postgres {
    database: Database,
    /// The longest wait for a lock.
    pub(in crate::store) timeout: Duration,
    /// Whether a database that is slow to answer is given up on. A server's request has a client that waits, while a
    /// command such as `hcx gc` may take as long as it needs.
    is_serving: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    held_back: Vec<Statement>,
    held_bytes: usize,
    transaction: Option<Transaction>,
    locks_to_start_with: Option<Vec<Lock>>,
}

#[derive(Default)]
struct Transaction {
    /// The locks that it holds. None if it needs none, because it only reads or keeps every other writer out.
    locks: Option<Vec<Lock>>,
    /// How many locks it held at each open savepoint. Undoing one lets go of those taken since.
    savepoints: Vec<usize>,
    /// PostgreSQL would answer a commit after a failure as if it had succeeded, so the failure is kept.
    failure: Option<Error>,
}

impl Postgres {
    /// Connects at once, and creates or upgrades the ledger. Its errors are for the administrator.
    pub fn open(database: &Database, timeout: Duration, if_empty: IfEmpty) -> Result<Self> {
        let connect = || {
            let session = Session::untouched(database, Duration::MAX)?;
            pooler::require_own_session(&session, database)?;
            let mut session = session.set_up()?;
            let older_format = schema::begin_upgrade(&mut session, database, if_empty)?;
            Ok((session, older_format))
        };
        let (session, older_format) = connect().map_err(|failure| match failure {
            Failure::Refused(error) => error,
            Failure::Lost(cause) => Code::StorageError.error(
                format!("Cannot use the database {database}: {cause}."),
                "Check that it runs, and the URL's host, user and password. A private authority, or a self-signed certificate, is named with sslrootcert=FILE.",
            ),
        })?;
        let state = State {
            session: Some(session),
            transaction: older_format.map(|_| Transaction::default()),
            ..State::default()
        };
        let postgres = Self {
            database: database.clone(),
            timeout,
            is_serving: false,
            state: state.into(),
        };
        if let Some(format) = older_format {
            Tx::new(&postgres, &Default::default(), Start::default()).convert_records(format)?;
            postgres.commit()?;
        }
        Ok(postgres)
    }

    /// For a server's pool. It connects when it is first used, and again whenever the connection has been lost.
    pub fn for_serving(database: &Database, timeout: Duration) -> Self {
        Self {
            database: database.clone(),
            timeout,
            is_serving: true,
            state: RefCell::default(),
        }
    }

    /// Sends what has been held back, and gives `each` the rows of the last statement.
    fn flush(&self, each: &mut RowSink) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let statements = std::mem::take(&mut state.held_back);
        state.held_bytes = 0;
        if let Some(failure) = state.transaction.as_ref().and_then(|it| it.failure.clone()) {
            return Err(failure);
        }
        if statements.is_empty() {
            return Ok(());
        }
        // A connection may have died while it was idle. Outside a transaction nothing is lost with it.
        let may_be_stale = state.session.is_some() && state.transaction.is_none();
        let mut outcome = self.run(&mut state.session, &statements, each);
        if may_be_stale && matches!(outcome, Err(Failure::Lost(_))) {
            outcome = self.run(&mut state.session, &statements, each);
        }
        let outcome = outcome.map_err(Error::from);
        if let Some(transaction) = &mut state.transaction {
            transaction.failure = outcome.clone().err();
        }
        outcome
    }

    /// Connects if `slot` is empty, and leaves it empty if the connection is lost.
    fn run(
        &self,
        slot: &mut Option<Session>,
        statements: &[Statement],
        each: &mut RowSink,
    ) -> Result<(), Failure> {
        let limit = if self.is_serving {
            self.timeout + WORKING_TIME
        } else {
            Duration::MAX
        };
        let mut session = slot
            .take()
            .map_or_else(|| Session::connect(&self.database, limit), Ok)?;
        session.limit = limit;
        let outcome = session.run(statements, each);
        if !matches!(outcome, Err(Failure::Lost(_))) {
            *slot = Some(session);
        }
        outcome
    }

    fn hold_back(&self, sql: &str, params: &[Value]) {
        let statement = Statement::new(sql, params);
        let mut state = self.state.borrow_mut();
        state.held_bytes += statement.bytes();
        state.held_back.push(statement);
    }

    /// The first column of a query's row, or None if it has no row.
    pub(super) fn value<T: FromValue>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        let mut value = None;
        self.query(sql, &params.values(), &mut |row| {
            value = Some(row.get(0)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(value)
    }

    /// Holds back the statements that open a transaction and take its locks.
    fn open_transaction(&self, begin: Begin) {
        // A server that freezes in the middle of a write would otherwise keep its project locked for ever.
        const SHARED: &str = "SELECT set_config('lock_timeout', ?, true), set_config('idle_in_transaction_session_timeout', '10s', true),
                              pg_advisory_xact_lock_shared(?)";
        const ALONE: &str = "SELECT set_config('lock_timeout', ?, true), pg_advisory_xact_lock(?)";
        let (entry, locks) = match begin {
            Begin::Read => {
                return self.hold_back("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[]);
            }
            Begin::Write(locks) => (SHARED, locks),
            Begin::Exclusive => (ALONE, &[][..]),
        };
        // At this level each statement sees all that was committed before it, and so before its lock was granted.
        self.hold_back("BEGIN ISOLATION LEVEL READ COMMITTED", &[]);
        // To PostgreSQL a timeout of 0 means none.
        let timeout = format!("{}ms", self.timeout.as_millis().max(1));
        self.hold_back(entry, &(timeout, WHOLE_LEDGER).values());
        locks.iter().for_each(|lock| self.wait_for(lock));
    }

    fn wait_for(&self, lock: &Lock) {
        self.hold_back("SELECT pg_advisory_xact_lock(?)", &[key_of(lock)].values());
    }

    fn locks_held(&self) -> Option<Vec<Lock>> {
        self.state.borrow().transaction.as_ref()?.locks.clone()
    }

    fn update_transaction(&self, change: impl FnOnce(&mut Transaction)) {
        if let Some(transaction) = &mut self.state.borrow_mut().transaction {
            change(transaction);
        }
    }
}

fn key_of(lock: &Lock) -> i64 {
    let digest = Digest::of(format!("hcx {lock}"));
    i64::from_be_bytes(digest.0.first_chunk().copied().unwrap_or_default())
}

impl Backend for Postgres {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<()> {
        self.hold_back(sql, params);
        if self.state.borrow().held_bytes < MAX_HELD_BYTES {
            return Ok(());
        }
        self.flush(&mut |_| Ok(ControlFlow::Continue(())))
    }

    fn query(&self, sql: &str, params: &[Value], each: &mut RowSink) -> Result<()> {
        self.hold_back(sql, params);
        // A row that the caller cannot use is no failure of the transaction.
        let mut outcome = Ok(());
        self.flush(&mut |row| {
            Ok(each(row).unwrap_or_else(|error| {
                outcome = Err(error);
                ControlFlow::Break(())
            }))
        })?;
        outcome
    }

    fn begin(&self, begin: Begin, scope: &Scope) -> Result<Start> {
        self.state.borrow_mut().locks_to_start_with = None;
        self.open_transaction(begin);
        let sql = "SELECT id, CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT), (SELECT max(format) FROM migrations),
                   (SELECT min(lease_until) FROM tasks WHERE scope = own.id)
                   FROM coalesce((SELECT id FROM scopes WHERE name = ?), 0) AS own (id)";
        let mut start = Start::default();
        let outcome = self.query(sql, &[&scope.0].values(), &mut |row| {
            start.scope = row.get(0)?;
            start.now = row.get(1)?;
            start.leases_last_until = row.get::<Option<_>>(3)?.or(Some(Timestamp(i64::MAX)));
            // A newer hcx may have upgraded the ledger since this one started.
            schema::require_known(row.get(2)?).map(ControlFlow::Continue)
        });
        let locks = match begin {
            Begin::Write(locks) => Some(locks.to_vec()),
            Begin::Read | Begin::Exclusive => None,
        };
        self.state.borrow_mut().transaction = Some(Transaction {
            locks,
            ..Transaction::default()
        });
        outcome.map(|()| start)
    }

    fn lock(&self, lock: Lock) -> Result<()> {
        let Some(mut locks) = self.locks_held().filter(|held| !held.contains(&lock)) else {
            return Ok(());
        };
        let is_taken = if locks.iter().all(|held| *held < lock) {
            self.wait_for(&lock);
            true
        } else {
            self.value("SELECT pg_try_advisory_xact_lock(?)", [key_of(&lock)])? == Some(true)
        };
        locks.push(lock);
        if is_taken {
            self.update_transaction(|it| it.locks = Some(locks));
            return Ok(());
        }
        locks.sort();
        self.state.borrow_mut().locks_to_start_with = Some(locks);
        self.update_transaction(|it| it.failure = Some(lock::busy()));
        Err(lock::busy())
    }

    fn locks_to_start_with(&self) -> Option<Vec<Lock>> {
        self.state.borrow_mut().locks_to_start_with.take()
    }

    fn savepoint(&self, step: Savepoint) -> Result<()> {
        // Undoing would also clear the failure of a statement that was held back, and let later ones be committed.
        if matches!(step, Savepoint::Undo) {
            self.flush(&mut |_| Ok(ControlFlow::Continue(())))?;
        }
        step.statements()
            .iter()
            .for_each(|sql| self.hold_back(sql, &[]));
        self.update_transaction(|transaction| {
            let Transaction {
                locks: Some(locks),
                savepoints,
                ..
            } = transaction
            else {
                return;
            };
            match step {
                Savepoint::Open => savepoints.push(locks.len()),
                Savepoint::Keep => _ = savepoints.pop(),
                Savepoint::Undo => locks.truncate(savepoints.pop().unwrap_or(0)),
            }
        });
        Ok(())
    }

    fn has_failed(&self) -> bool {
        self.state
            .borrow()
            .transaction
            .as_ref()
            .is_some_and(|it| it.failure.is_some())
    }

    fn commit(&self) -> Result<()> {
        self.value::<bool>("COMMIT", ())?;
        self.state.borrow_mut().transaction = None;
        Ok(())
    }

    fn end(&self) {
        let state = &mut *self.state.borrow_mut();
        state.held_back.clear();
        state.held_bytes = 0;
        if let (Some(_), Some(session)) = (state.transaction.take(), &state.session) {
            session.send("ROLLBACK");
        }
    }

    fn signal_mail(&self, name: &BusName) -> Result<()> {
        self.execute("SELECT pg_notify(?, ?)", &(MAIL_CHANNEL, name).values())
    }

    /// This names the transactions that have ended, so every server gives the same one. A notification from each write
    /// would do as well, but PostgreSQL commits those that notify one at a time.
    fn stamp(&self) -> Result<String> {
        let stamp = self.value("SELECT CAST(pg_current_snapshot() AS TEXT)", ())?;
        stamp.ok_or_else(|| damaged("there is no snapshot"))
    }

    /// Frees the old rows for reuse. PostgreSQL has no way to erase them from its log, its replicas or its backups.
    fn scrub(&self) -> Result<()> {
        self.value::<bool>("VACUUM (SKIP_LOCKED) memories, memory_revisions, memory_postings, memory_terms, memory_vectors, sources, handoffs", ()).map(drop)
    }
}
