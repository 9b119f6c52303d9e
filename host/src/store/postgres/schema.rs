//! Creates and upgrades the ledger in PostgreSQL. A released migration never changes.

use std::ops::ControlFlow;

use super::address::Database;
use super::failure::Failure;
use super::session::{Session, Statement};
use crate::domain::{Code, Result};

/// Each migration, with the format that it leads to. Formats are numbered as SQLite's are, and the first that
/// PostgreSQL has had is 2.
const MIGRATIONS: &[(u32, &str)] = &[
    (2, include_str!("002_ledger.sql")),
    (3, include_str!("003_ledger.sql")),
];
pub const FORMAT: u32 = MIGRATIONS[MIGRATIONS.len() - 1].0;

/// The key of the advisory lock that every writer shares. Whoever needs the whole ledger takes it alone.
pub const WHOLE_LEDGER: i64 = i64::from_be_bytes(*b"hcx:all\0");

/// What to do with a database that holds no ledger.
#[derive(Clone, Copy, PartialEq)]
pub enum IfEmpty {
    Create,
    Refuse,
}

pub fn require_known(format: u32) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }
    Code::StorageError.refuse(
        format!("The database was written by a newer hcx (format {format})."),
        "Upgrade hcx.",
    )
}

/// Opens a transaction that brings the tables up to date, and returns the format that they had. The caller converts the records,
/// and commits. None if there is nothing to do. Of several processes that start together, the first does it all.
pub fn begin_upgrade(
    session: &mut Session,
    database: &Database,
    if_empty: IfEmpty,
) -> Result<Option<u32>, Failure> {
    match format_of(session)? {
        FORMAT => return Ok(None),
        0 if if_empty == IfEmpty::Refuse => {
            return Code::NotFound.refuse(
                format!("The database {database} holds no ledger."),
                "Check its URL.",
            );
        }
        format => require_known(format)?,
    }
    // The lock is taken before the transaction, which would otherwise not see a schema that was made while it waited.
    session.run_script(&format!("SELECT pg_advisory_lock({WHOLE_LEDGER})"))?;
    let current = format_of(session)?;
    let mut script = format!(
        "BEGIN; SELECT pg_advisory_xact_lock({WHOLE_LEDGER}); SELECT pg_advisory_unlock({WHOLE_LEDGER});"
    );
    // An administrator may have made the schema, for a user who has no right to.
    if number(
        session,
        "SELECT count(*) FROM pg_namespace WHERE nspname = 'hcx'",
    )? == 0
    {
        script += "CREATE SCHEMA hcx;";
    }
    for (format, migration) in MIGRATIONS.iter().filter(|(format, _)| *format > current) {
        script += &format!("{migration}; INSERT INTO migrations (format) VALUES ({format});");
    }
    session.run_script(&script).map(|()| Some(current))
}

/// Zero if the database holds no ledger.
fn format_of(session: &mut Session) -> Result<u32, Failure> {
    match number(
        session,
        "SELECT count(*) FROM pg_tables WHERE schemaname = 'hcx' AND tablename = 'migrations'",
    )? {
        0 => Ok(0),
        _ => number(session, "SELECT max(format) FROM migrations"),
    }
}

pub fn number(session: &mut Session, sql: &str) -> Result<u32, Failure> {
    let mut number = 0;
    session.run(&[Statement::new(sql, &[])], &mut |row| {
        number = row.get(0)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(number)
}
