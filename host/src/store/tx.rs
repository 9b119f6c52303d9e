//! One transaction, confined to one scope. The other modules add their queries to it.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::backend::{Backend, Savepoint, Start};
use super::locks::Lock;
use super::record_tables::{Key, Known, Record, TABLES};
use super::sql::{FromValue, Params, Row, damaged};
use crate::domain::{Error, Result, Scope, Timestamp};

pub struct Tx<'a> {
    pub(super) backend: &'a dyn Backend,
    pub(super) records: &'a Records,
    pub(super) scope: i64,
    /// The wall clock's lead over the time since boot, as `set_clock_lead` last stored it.
    pub clock_lead: i64,
    /// The database's time at the start of the transaction, if it has a clock of its own.
    pub now: Option<Timestamp>,
    pub(super) leases_last_until: Option<Timestamp>,
}

type Write = Rc<dyn Fn(&Tx) -> Result<()>>;
/// In the order in which they were first changed, which new rows keep.
type Unsaved = [IndexMap<Key, (Record, Write)>; TABLES.len()];

/// What a transaction has read or changed. [`super::records`] keeps this.
#[derive(Default)]
pub struct Records {
    pub(super) known: RefCell<Known>,
    pub(super) unsaved: RefCell<Unsaved>,
    /// For each open attempt, what was unsaved at its start.
    pub(super) attempts: RefCell<Vec<Unsaved>>,
    /// How many of those have a savepoint. One needs none until something is really written.
    pub(super) savepoints: Cell<usize>,
    pub(super) is_saving: Cell<bool>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(backend: &'a dyn Backend, records: &'a Records, start: Start) -> Self {
        Self {
            records,
            backend,
            scope: start.scope,
            clock_lead: start.clock_lead,
            now: start.now,
            leases_last_until: start.leases_last_until,
        }
    }

    /// The same transaction, in another scope. One that was never written to gets id 0, which no row has.
    pub(super) fn find(&self, scope: &Scope) -> Result<Self> {
        let sql = "SELECT id, clock_lead FROM scopes WHERE name = ?";
        let mut found = self.rows(sql, [&scope.0], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (scope, clock_lead) = found.pop().unwrap_or_default();
        Ok(Self {
            scope,
            clock_lead,
            leases_last_until: None,
            ..*self
        })
    }

    /// Gives the scope its row, if it has none yet.
    pub(super) fn or_create(mut self, scope: &Scope) -> Result<Self> {
        if self.scope == 0 {
            self.scope = self.value(
                "INSERT INTO scopes (name) VALUES (?) RETURNING id",
                [&scope.0],
            )?;
        }
        Ok(self)
    }

    /// The same transaction, writing in another scope.
    pub fn within(&self, scope: &Scope) -> Result<Self> {
        self.forget_records()?;
        self.lock(Lock::of_scope(scope))?;
        self.find(scope)?.or_create(scope)
    }

    pub(super) fn lock(&self, lock: Lock) -> Result<()> {
        self.backend.lock(lock)
    }

    /// Runs `work`, and undoes its writes unless `keeps` accepts its outcome. The rest of the transaction goes on.
    ///
    /// The outer error means that the whole transaction has failed.
    pub fn attempt<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
        keeps: impl FnOnce(&Result<T, E>) -> bool,
    ) -> Result<Result<T, E>, E> {
        self.open_attempt();
        let outcome = match work() {
            Err(error) if self.backend.has_failed() => return Err(error),
            outcome => outcome,
        };
        self.close_attempt(if keeps(&outcome) {
            Savepoint::Keep
        } else {
            Savepoint::Undo
        })?;
        Ok(outcome)
    }

    /// Whether a failure has ended the transaction, so that nothing more can be done in it.
    pub fn has_failed(&self) -> bool {
        self.backend.has_failed()
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.prepare_for(sql)?;
        self.backend.execute(sql, &params.values())
    }

    /// Runs a `DELETE`, and returns how many rows it removed.
    pub(super) fn delete(&self, sql: &str, params: impl Params) -> Result<u64> {
        let removed = self.rows(&format!("{sql} RETURNING 1"), params, |_| Ok(()))?;
        Ok(removed.len() as u64)
    }

    /// Reads any number of rows without holding them all. `read` must not use this transaction.
    pub(super) fn each_row(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        self.prepare_for(sql)?;
        self.backend.query(sql, &params.values(), &mut |row| {
            read(row).map(ControlFlow::Continue)
        })
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each_row(sql, params, |row| read(row).map(|it| rows.push(it)))?;
        Ok(rows)
    }

    /// As `rows`, for a list whose rows may each be large. It ends with the row that takes it past 16 MiB.
    pub(super) fn page<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        const MAX_BYTES: usize = 16 << 20;
        let mut page = Vec::new();
        let mut bytes = 0;
        self.prepare_for(sql)?;
        self.backend.query(sql, &params.values(), &mut |row| {
            page.push(read(row)?);
            bytes += row.bytes();
            Ok(if bytes < MAX_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(page)
    }

    /// For a query that always gives one row.
    pub(super) fn value<T: FromValue>(&self, sql: &str, params: impl Params) -> Result<T> {
        let value = self.rows(sql, params, |row| row.get(0))?.pop();
        value.ok_or_else(|| damaged("its row is missing"))
    }

    pub(super) fn documents<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row.document(0))
    }

    pub(super) fn document<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.documents(sql, params)?.pop())
    }
}
