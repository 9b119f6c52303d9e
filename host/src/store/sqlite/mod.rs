//! What is particular to SQLite: opening the file, transactions, migrations, backups and the full-text index.

mod backup;
mod connection;
mod contents;
mod importing;
mod opening;
mod paths;
mod schema;
mod terms;

pub use connection::Sqlite;
