//! What the store needs of a database.
//!
//! Each query is written once, in the SQL that every backend accepts. Its parameters are `?` or `?N`, and it need not
//! use them all. It may give SQLite one hint with `INDEXED BY`. PostgreSQL infers each parameter's type from its first use, so
//! that must compare it with a column, or store it in one.

use std::cell::RefCell;
use std::ops::ControlFlow;

use super::artifact_files::Staged;
use super::locks::Lock;
use super::record_tables::Known;
use super::sql::{Row, Value};
use crate::domain::{BusName, Digest, Result, Scope, Stored, Timestamp};

/// Takes each row of a query in turn. It must not run another query on the same connection.
pub type RowSink<'a> = dyn FnMut(&Row) -> Result<ControlFlow<()>> + 'a;

#[derive(Clone, Copy)]
pub enum Begin<'a> {
    /// One snapshot, which holds up no writer.
    Read,
    /// A write that starts with these locks, which are in order.
    Write(&'a [Lock]),
    /// A write that keeps every other writer out.
    Exclusive,
}

/// What a transaction knows from its start.
#[derive(Clone, Copy, Default)]
pub struct Start {
    /// The scope's id. One that was never written to gets 0, which no row has.
    pub scope: i64,
    pub clock_lead: i64,
    /// The database's time, if it has a clock of its own.
    pub now: Option<Timestamp>,
    /// A time until which none of the scope's leases ends, if the backend has looked.
    pub leases_last_until: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub enum Savepoint {
    Open,
    Keep,
    Undo,
}

impl Savepoint {
    pub fn statements(self) -> &'static [&'static str] {
        match self {
            Self::Open => &["SAVEPOINT attempt"],
            Self::Keep => &["RELEASE attempt"],
            Self::Undo => &["ROLLBACK TO attempt", "RELEASE attempt"],
        }
    }
}

/// One connection, with at most one transaction.
pub trait Backend: Contents + TermIndex + Importing {
    /// Where records wait for the next transaction. `begin` empties it if they may be out of date.
    fn carried(&self) -> Option<&RefCell<Known>> {
        None
    }

    /// The statement may be held back and sent with later ones. Its failure then comes from one of those, or from `commit`.
    fn execute(&self, sql: &str, params: &[Value]) -> Result<()>;

    fn query(&self, sql: &str, params: &[Value], each: &mut RowSink) -> Result<()>;

    fn begin(&self, begin: Begin, scope: &Scope) -> Result<Start>;

    /// Adds a lock to a write. In a read it does nothing.
    fn lock(&self, lock: Lock) -> Result<()>;

    /// Present if the transaction has failed because it needed a lock out of order. These are the locks to start it again with.
    fn locks_to_start_with(&self) -> Option<Vec<Lock>>;

    fn savepoint(&self, step: Savepoint) -> Result<()>;

    /// Whether a failure has already ended the transaction, so that nothing more can be written in it.
    fn has_failed(&self) -> bool;

    fn commit(&self) -> Result<()>;

    /// Undoes the transaction, if there still is one.
    fn end(&self);

    /// Wakes everyone who waits for this name's mail, once the transaction has been committed.
    fn signal_mail(&self, name: &BusName) -> Result<()>;

    /// A value that changes with every write.
    fn stamp(&self) -> Result<String>;

    /// Removes deleted rows from the disk, as far as the database can.
    fn scrub(&self) -> Result<()>;
}

/// Holds the bytes of artifacts.
pub trait Contents {
    fn keep(&self, scope: i64, staged: Staged) -> Result<Stored>;

    fn holds(&self, scope: i64, sha256: Digest) -> Result<bool>;

    /// Fails if the content is missing. A read from its start also checks all of it against its digest.
    fn read(&self, scope: i64, stored: Stored, offset: u64, max_bytes: u64) -> Result<Vec<u8>>;
}

/// Finds memories by their terms. A memory is known here by its `entry`, and a term holds no space or quote.
pub trait TermIndex {
    fn add_terms(&self, scope: i64, entry: i64, terms: &[&str]) -> Result<()>;

    fn remove_terms(&self, scope: i64, entry: i64, terms: &[&str]) -> Result<()>;

    /// Drops whatever the index still holds of the terms that were removed.
    fn purge_terms(&self) -> Result<()>;

    /// A query for the column `found`, which lists at most `?2` entries of the scope `?3`, and the text to give it as `?1`.
    fn search(&self, scope: i64, search: Search, terms: &[&str]) -> (&'static str, String);
}

#[derive(Clone, Copy)]
pub enum Search {
    /// The entries with any of the terms, where rare terms and short memories count for most.
    BestOfAny,
    NewestOfAll,
}

/// What copying a whole ledger needs, besides the rows that both stores have.
pub trait Importing {
    /// Empties the tables that only this store has.
    fn clear_own_tables(&self) -> Result<()>;

    /// The highest id that a prompt has ever had. Cursors and memories may still point at one that has been deleted.
    fn last_source_id(&self) -> Result<i64>;

    /// Has new rows numbered after those that were copied in.
    fn continue_ids(&self, last_source_id: i64) -> Result<()>;
}
