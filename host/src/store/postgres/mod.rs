//! What is particular to PostgreSQL: reaching it, transactions and their locks, migrations, and signals.

mod address;
mod connection;
mod contents;
mod dialect;
mod failure;
mod importing;
mod listener;
mod pooler;
mod schema;
mod session;
mod terms;
mod tls;

pub use address::Database;
pub use connection::Postgres;
pub use listener::Listener;
pub use schema::IfEmpty;
