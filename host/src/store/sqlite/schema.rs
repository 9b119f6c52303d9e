//! Creates and upgrades the ledger. A released migration never changes.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::domain::{Code, Error, Result};
use crate::store::Tx;

pub const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_ledger.sql"),
    include_str!("../migrations/002_ledger.sql"),
];
/// "hcx1", so that another program's database is never taken for a ledger.
const APPLICATION_ID: i32 = 0x6863_7831;

/// How many of `migrations` the ledger has had.
pub fn version(connection: &Connection, migrations: &[&str]) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let application: i32 =
        connection.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let path = connection.path().unwrap_or_default();
    if application != APPLICATION_ID {
        return Code::StorageError.refuse(
            format!("{path} is not an hcx ledger."),
            "Move it, or set HCX_DB elsewhere.",
        );
    }
    if version as usize > migrations.len() {
        let message = format!("{path} was written by a newer hcx (format {version}).");
        return Code::StorageError.refuse(message, "Upgrade hcx, then restart Codex.");
    }
    Ok(version as usize)
}

/// Builds the ledger beside `path` and moves it in, so that no reader meets half of one.
pub fn create(path: &Path) -> Result<()> {
    let failed = |cause| Error::storage(path, cause);
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))
        .map_err(failed)?
        .into_temp_path();
    let mut connection = Connection::open(&draft)?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    upgrade(&mut connection, MIGRATIONS)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.close().map_err(|(_, cause)| cause)?;
    draft.persist(path).map_err(|cause| failed(cause.error))
}

/// Applies what is missing in one transaction, after copying the ledger to `<name>.v<old version>`.
pub fn upgrade(connection: &mut Connection, migrations: &[&str]) -> Result<()> {
    let current = version(connection, migrations)?;
    if current == migrations.len() {
        return Ok(());
    }
    if current > 0 {
        let backup = format!("{}.v{current}", connection.path().unwrap_or_default());
        // A copy that was left by an interrupted upgrade may be partial.
        _ = std::fs::remove_file(&backup);
        connection.execute("VACUUM INTO ?", [backup])?;
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in migrations.iter().skip(current) {
        transaction.execute_batch(migration)?;
    }
    if current == 1 {
        Tx {
            connection: &transaction,
            scope: 0,
            clock_lead: 0,
        }
        .fill_subtrees()?;
    }
    transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_is_all_or_nothing_and_backed_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger.sqlite");
        create(&path).unwrap();
        let mut connection = Connection::open(&path).unwrap();
        connection
            .execute("INSERT INTO scopes (name) VALUES ('kept')", [])
            .unwrap();
        let name = |connection: &Connection| -> String {
            connection
                .query_row("SELECT name FROM scopes", [], |row| row.get(0))
                .unwrap()
        };
        let next = [MIGRATIONS, &["UPDATE scopes SET name = 'upgraded'"]].concat();
        let broken = [&next[..], &["NOT SQL"]].concat();

        assert!(upgrade(&mut connection, &broken).is_err());
        assert_eq!(
            (name(&connection), version(&connection, &next)),
            ("kept".into(), Ok(MIGRATIONS.len()))
        );

        upgrade(&mut connection, &next).unwrap();
        assert_eq!(name(&connection), "upgraded");
        let backup = Connection::open(format!("{}.v{}", path.display(), MIGRATIONS.len())).unwrap();
        assert_eq!(name(&backup), "kept");
        assert!(
            version(&connection, MIGRATIONS)
                .unwrap_err()
                .message
                .contains("newer hcx")
        );
    }
}
