//! The records that one transaction has read or changed. Each is read and parsed once, and written once, however often it is used.
//!
//! A changed record is written before the first statement that names its table, or else at the commit. A statement that writes a
//! table makes its records unknown again. So a query need not know that any of this happens.
//!
//! On SQLite, a connection in a pool carries them into its next transaction, unless another has written meanwhile.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::Tx;
use super::backend::Savepoint;
use super::record_tables::{Key, Known, Record, TABLES, Table};
use super::sql::{Params, Value};
use super::tx::Records;
use crate::domain::Result;

/// A transaction that goes through a whole table starts afresh after this many.
const MAX_RECORDS: usize = 4_096;
/// A connection keeps no more than this between transactions.
const MAX_CARRIED: usize = 512;

impl Records {
    pub fn knowing(known: Known) -> Self {
        Self {
            known: known.into(),
            ..Self::default()
        }
    }

    /// What the next transaction may start with, once this one has committed or has only read.
    pub fn into_known(self) -> Known {
        let known = self.known.into_inner();
        let is_small = known.iter().map(HashMap::len).sum::<usize>() <= MAX_CARRIED;
        if is_small && self.unsaved.borrow().iter().all(IndexMap::is_empty) {
            known
        } else {
            Known::default()
        }
    }
}

fn key_of(values: &[Value]) -> Key {
    let mut key = Vec::with_capacity(96);
    for value in values {
        match value {
            Value::Integer(number) => key.extend(number.to_le_bytes()),
            Value::Text(text) => key.extend(text.len().to_le_bytes().iter().chain(text.as_bytes())),
            Value::Null | Value::Real(_) | Value::Bytes(_) => {
                key.extend(format!("{value:?}").bytes())
            }
        }
    }
    key.into()
}

impl Tx<'_> {
    /// The record with this primary key, which is all of the query's parameters.
    pub(super) fn record<T: Clone + DeserializeOwned + Send + Sync + 'static>(
        &self,
        table: Table,
        sql: &str,
        key: impl Params,
    ) -> Result<Option<T>> {
        let values = key.values();
        if let Some(known) = self.records.known.borrow()[table as usize]
            .get(&key_of(&values))
            .and_then(|it| it.downcast_ref::<Option<T>>())
        {
            return Ok(known.clone());
        }
        // An unsaved record is also known, so none need be written for this.
        let mut record = None;
        self.backend.query(sql, &values, &mut |row| {
            record = Some(row.document(0)?);
            Ok(std::ops::ControlFlow::Continue(()))
        })?;
        self.remember(table, key_of(&values), Arc::new(record.clone()))?;
        Ok(record)
    }

    /// Notes a record that a statement has just read or written.
    pub(super) fn note_record<T: Send + Sync + 'static>(
        &self,
        table: Table,
        key: impl Params,
        record: Option<T>,
    ) -> Result<()> {
        self.remember(table, key_of(&key.values()), Arc::new(record))
    }

    fn remember(&self, table: Table, key: Key, record: Record) -> Result<()> {
        if self.records.known.borrow()[table as usize].len() >= MAX_RECORDS {
            self.forget_records()?;
        }
        self.records.known.borrow_mut()[table as usize].insert(key, record);
        Ok(())
    }

    /// Changes a record. `write` stores it, if no later change comes first.
    pub(super) fn change_record<T: Send + Sync + 'static>(
        &self,
        table: Table,
        key: impl Params,
        record: T,
        write: impl Fn(&Tx, &T) -> Result<()> + 'static,
    ) -> Result<()> {
        let (key, record, scope) = (key_of(&key.values()), Arc::new(Some(record)), self.scope);
        self.remember(table, key.clone(), record.clone())?;
        let own = record.clone();
        let write = move |tx: &Tx| {
            own.iter()
                .try_for_each(|record| write(&Tx { scope, ..*tx }, record))
        };
        self.records.unsaved.borrow_mut()[table as usize].insert(key, (record, Rc::new(write)));
        Ok(())
    }

    /// Adds to a row's counters. `sql` takes the key, and then the amounts.
    pub(super) fn add_to<const N: usize>(
        &self,
        table: Table,
        sql: &'static str,
        key: impl Params,
        mut amounts: [i64; N],
    ) -> Result<()> {
        let values = Vec::from_iter(key.values().iter().map(Value::to_owned));
        if let Some(Some(earlier)) = self.records.unsaved.borrow()[table as usize]
            .get(&key_of(&values))
            .and_then(|(it, _)| it.downcast_ref::<Option<[i64; N]>>())
        {
            amounts = std::array::from_fn(|place| amounts[place].saturating_add(earlier[place]));
        }
        self.change_record(table, key, amounts, move |tx, amounts| {
            tx.prepare_to_write()?;
            tx.backend
                .execute(sql, &[&values[..], &amounts.map(Value::Integer)].concat())
        })
    }

    fn save_table(&self, table: Table) -> Result<()> {
        let unsaved = std::mem::take(&mut self.records.unsaved.borrow_mut()[table as usize]);
        self.records.is_saving.set(true);
        let outcome = unsaved.values().try_for_each(|(_, write)| write(self));
        self.records.is_saving.set(false);
        outcome
    }

    pub(super) fn save_records(&self) -> Result<()> {
        TABLES.iter().try_for_each(|&table| self.save_table(table))
    }

    /// For when another writer may have changed them.
    pub(super) fn forget_records(&self) -> Result<()> {
        self.save_records()
            .map(|()| drop(self.records.known.take()))
    }

    /// Brings the database up to date for this statement.
    pub(super) fn prepare_for(&self, sql: &str) -> Result<()> {
        let (records, writes) = (self.records, !sql.starts_with("SELECT"));
        for &table in TABLES.iter().filter(|_| !records.is_saving.get()) {
            let is_concerned = !records.unsaved.borrow()[table as usize].is_empty()
                || writes && !records.known.borrow()[table as usize].is_empty();
            if is_concerned && sql.contains(<&str>::from(table)) {
                self.save_table(table)?;
                if writes {
                    records.known.borrow_mut()[table as usize].clear();
                }
            }
        }
        if writes {
            self.prepare_to_write()
        } else {
            Ok(())
        }
    }

    pub(super) fn prepare_to_write(&self) -> Result<()> {
        let savepoints = &self.records.savepoints;
        while savepoints.get() < self.records.attempts.borrow().len() {
            self.backend.savepoint(Savepoint::Open)?;
            savepoints.set(savepoints.get() + 1);
        }
        Ok(())
    }

    pub(super) fn open_attempt(&self) {
        self.records
            .attempts
            .borrow_mut()
            .push(self.records.unsaved.borrow().clone());
    }

    pub(super) fn close_attempt(&self, step: Savepoint) -> Result<()> {
        let records = self.records;
        let earlier = records.attempts.borrow_mut().pop().unwrap_or_default();
        if matches!(step, Savepoint::Undo) {
            records.known.replace(earlier.each_ref().map(|table| {
                table
                    .iter()
                    .map(|(key, (record, _))| (key.clone(), record.clone()))
                    .collect()
            }));
            records.unsaved.replace(earlier);
        }
        let still_open = records.attempts.borrow().len();
        if records.savepoints.get() <= still_open {
            return Ok(());
        }
        records.savepoints.set(still_open);
        self.backend.savepoint(step)
    }
}
