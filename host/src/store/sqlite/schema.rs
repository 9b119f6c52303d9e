//! The ledger's migrations, and which of them a file has had. A released migration never changes.

use rusqlite::Connection;

use crate::domain::{Code, Result};

pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_ledger.sql"),
    include_str!("../migrations/002_ledger.sql"),
    include_str!("../migrations/003_ledger.sql"),
];
/// "hcx1", so that another program's database is never taken for a ledger.
pub const APPLICATION_ID: i32 = 0x6863_7831;

/// How many of `migrations` the ledger has had.
pub fn version(connection: &Connection, migrations: &[&str]) -> Result<usize> {
    let pragma = |sql| {
        connection
            .prepare_cached(sql)?
            .query_row([], |row| row.get::<_, i32>(0))
    };
    let version = pragma("PRAGMA user_version")?;
    let application = pragma("PRAGMA application_id")?;
    let path = connection.path().unwrap_or_default();
    if application != APPLICATION_ID {
        return Code::StorageError.refuse(
            format!("{path} is not an hcx ledger."),
            "Move it, or set HCX_DB elsewhere.",
        );
    }
    if version as usize > migrations.len() {
        let message = format!("{path} was written by a newer hcx (format {version}).");
        return Code::StorageError.refuse(message, "Upgrade hcx, then restart your agent.");
    }
    Ok(version as usize)
}
