//! SQLite and the artifact files. All SQL lives here.

mod accounts;
mod agents;
mod approvals;
mod artifacts;
mod bus;
mod changes;
mod decisions;
mod events;
mod export;
mod handoffs;
mod limits;
mod mail_signal;
mod memories;
mod memory_index;
mod missions;
mod notified;
mod receipts;
mod scopes;
mod sources;
mod spending;
mod sqlite;
mod subtrees;
mod sweep;
mod tasks;
mod tokens;
mod tx;

pub use artifacts::{Artifacts, Staged, copy_hashing};
pub use bus::Mail;
pub use decisions::{Counted, DecisionRow};
pub use events::{ChainHead, EventFilter};
pub use mail_signal::MailSignal;
pub use memory_index::Indexed;
pub use spending::SpendingBucket;
pub use sqlite::connection::Ledger;
pub use tx::{Tx, damaged};
