//! The ledger's two databases, and the artifact files. All SQL lives here.

mod accounts;
mod agents;
mod approvals;
mod artifact_files;
mod artifacts;
mod backend;
mod bus;
mod changes;
#[cfg(test)]
#[path = "../../../tests/suite/support/cluster.rs"]
pub mod cluster;
mod conversions;
mod decisions;
mod events;
mod export;
mod handoffs;
mod ledger;
mod limits;
mod locks;
mod mail_signal;
mod memories;
mod memory_index;
mod missions;
mod notified;
mod pool;
mod postgres;
mod receipts;
mod records;
mod scopes;
mod sessions;
mod sources;
mod spending;
mod sql;
mod sqlite;
mod subtrees;
mod sweep;
mod tasks;
mod tokens;
mod transfer;
mod tx;
mod vectors;
pub mod withdrawals;

pub use artifact_files::{Artifacts, Staged, copy_hashing};
pub use bus::Mail;
pub use decisions::{Counted, DecisionRow};
pub use events::{ChainHead, EventFilter};
pub use ledger::Ledger;
pub use mail_signal::MailSignal;
pub use memory_index::Indexed;
pub use pool::Pool;
pub use postgres::{Database, IfEmpty, Listener, Postgres};
pub use spending::SpendingBucket;
pub use sql::damaged;
pub use sqlite::Sqlite;
pub use transfer::Progress;
pub use tx::Tx;
