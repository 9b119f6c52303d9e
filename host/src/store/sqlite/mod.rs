//! What is particular to SQLite: opening the file, transactions, migrations, backups and the full-text index.

pub mod backup;
pub mod connection;
pub mod schema;
