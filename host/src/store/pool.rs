//! The connections that a server, or `hcx mcp`, keeps between requests.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::ledger::Ledger;
use super::postgres::{Database, IfEmpty, Postgres};
use super::sqlite::Sqlite;
use crate::config::{Environment, Home};
use crate::domain::Result;
use crate::os::lock;

/// It never makes a caller wait. The server bounds how many requests run at once, and so how many connections there are.
pub struct Pool {
    home: Home,
    pub database: Option<Database>,
    idle: Mutex<Vec<Ledger>>,
    sqlite_writers: Arc<lock::Queue>,
}

impl Pool {
    /// Creates or upgrades a database's ledger first. `timeout` bounds the wait for that.
    pub fn open(environment: &Environment, timeout: Duration) -> Result<Self> {
        let database = environment
            .database
            .as_ref()
            .map(Database::at)
            .transpose()?;
        if let Some(database) = &database {
            Postgres::open(database, timeout, IfEmpty::Create)?;
        }
        Ok(Self {
            home: environment.home.clone(),
            database,
            idle: Mutex::default(),
            sqlite_writers: Arc::default(),
        })
    }

    /// `timeout` bounds each wait for another writer.
    pub fn take(&self, timeout: Duration) -> Result<Ledger> {
        // The one that was used last has the warmest cache.
        let idle = self
            .idle
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop();
        match (idle, &self.database) {
            (Some(Ledger::Sqlite(mut sqlite)), _) if sqlite.is_current() => {
                sqlite.set_timeout(timeout)?;
                Ok(Ledger::Sqlite(sqlite))
            }
            (Some(Ledger::Postgres(mut postgres)), _) => {
                postgres.timeout = timeout;
                Ok(Ledger::Postgres(postgres))
            }
            (_, Some(database)) => Ok(Postgres::for_serving(database, timeout).into()),
            (_, None) => Ok(Sqlite::open(&self.home, timeout)?
                .keep_open(self.sqlite_writers.clone())
                .into()),
        }
    }

    pub fn give_back(&self, ledger: Ledger) {
        self.idle
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(ledger);
    }
}
