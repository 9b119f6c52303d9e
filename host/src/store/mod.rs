//! SQLite and the artifact files. All SQL lives here.

mod agents;
mod artifacts;
mod backup;
mod bus;
mod decisions;
mod events;
mod export;
mod handoffs;
mod ledger;
mod mail_signal;
mod memories;
mod memory_index;
mod missions;
mod receipts;
mod schema;
mod scopes;
mod sources;
mod spending;
mod subtrees;
mod sweep;
mod tasks;
mod tokens;
mod tx;

pub use artifacts::{Artifacts, Staged, Stored, copy_hashing};
pub use bus::Mail;
pub use decisions::{Counted, DecisionRow};
pub use events::{ChainHead, EventFilter};
pub use ledger::Ledger;
pub use mail_signal::MailSignal;
pub use memory_index::Indexed;
pub use spending::SpendingBucket;
pub use tx::Tx;
