//! One transaction, confined to one scope. The other modules add their queries to it.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::de::DeserializeOwned;

use crate::domain::{
    AgentId, ApprovalId, BusName, Code, ContractId, Digest, Error, EventKind, HandoffId, MemoryId,
    MessageId, MissionId, PolicyVerdict, Result, Scope, TaskId, Timestamp,
};

pub struct Tx<'a> {
    pub(super) connection: &'a Connection,
    pub(super) scope: i64,
    /// The wall clock's lead over the time since boot, as `set_clock_lead` last stored it.
    pub clock_lead: i64,
}

impl<'a> Tx<'a> {
    /// A scope that was never written to gets id 0, which no row has.
    pub(super) fn find(connection: &'a Connection, scope: &Scope) -> Result<Self> {
        let mut query =
            connection.prepare_cached("SELECT id, clock_lead FROM scopes WHERE name = ?")?;
        let found = query
            .query_row([&scope.0], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        let (scope, clock_lead) = found.unwrap_or_default();
        Ok(Self {
            connection,
            scope,
            clock_lead,
        })
    }

    fn find_or_create(connection: &'a Connection, scope: &Scope) -> Result<Self> {
        let mut tx = Self::find(connection, scope)?;
        if tx.scope == 0 {
            tx.execute("INSERT INTO scopes (name) VALUES (?)", [&scope.0])?;
            tx.scope = connection.last_insert_rowid();
        }
        Ok(tx)
    }

    /// The same transaction, writing in another scope.
    pub fn within(&self, scope: &Scope) -> Result<Self> {
        Self::find_or_create(self.connection, scope)
    }

    /// Runs `work`, and undoes its writes unless `keeps` accepts its outcome. The rest of the transaction goes on.
    ///
    /// The outer error means that the whole transaction has failed.
    pub fn attempt<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
        keeps: impl FnOnce(&Result<T, E>) -> bool,
    ) -> Result<Result<T, E>, E> {
        let run = |sql| self.connection.execute_batch(sql).map_err(Error::from);
        run("SAVEPOINT attempt")?;
        match work() {
            // After a failure such as a full disk, SQLite has rolled everything back itself.
            Err(error) if self.connection.is_autocommit() => Err(error),
            outcome if keeps(&outcome) => {
                run("RELEASE attempt")?;
                Ok(outcome)
            }
            outcome => {
                run("ROLLBACK TO attempt; RELEASE attempt")?;
                Ok(outcome)
            }
        }
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// As `rows`, for a list whose rows may each be large. It ends with the row that takes it past 16 MiB.
    pub(super) fn page<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        const MAX_BYTES: usize = 16 << 20;
        let mut statement = self.connection.prepare_cached(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params)?;
        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_BYTES
            && let Some(row) = rows.next()?
        {
            let texts = (0..columns).filter_map(|index| row.get_ref(index).ok()?.as_bytes().ok());
            bytes += texts.map(<[u8]>::len).sum::<usize>();
            page.push(read(row)?);
        }
        Ok(page)
    }

    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(params, |row| row.get(0))?)
    }

    pub(super) fn documents<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>> {
        let texts = self.rows(sql, params, |row| row.get::<_, String>(0))?;
        texts
            .iter()
            .map(|text| serde_json::from_str(text).map_err(damaged))
            .collect()
    }

    pub(super) fn document<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.documents(sql, params)?.pop())
    }
}

macro_rules! stored_as_number {
    ($($name:ident),+) => {$(
        impl ToSql for $name {
            fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(place)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )+};
}
stored_as_number!(
    MissionId, TaskId, MessageId, MemoryId, HandoffId, ContractId, ApprovalId, Timestamp
);

macro_rules! stored_as_text {
    ($($name:ident),+) => {$(
        impl ToSql for $name {
            fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(place)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|cause| FromSqlError::Other(Box::from(cause)))
            }
        }
    )+};
}
stored_as_text!(AgentId, BusName, Digest, EventKind, PolicyVerdict);

/// The error for a stored record that cannot be decoded.
pub fn damaged(cause: serde_json::Error) -> Error {
    Code::StorageError.error(
        format!("A stored record is not valid: {cause}."),
        "Run `hcx audit verify`, and restore the ledger from a backup if it is damaged.",
    )
}
