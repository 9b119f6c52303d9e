//! SQLite and the artifact files. All SQL lives here.

mod agents;
mod artifacts;
mod decisions;
mod events;
mod ledger;
mod lock;
mod missions;
mod receipts;
mod schema;
mod tasks;
mod tx;

pub use artifacts::{Artifacts, Staged, Stored, copy_hashing};
pub use decisions::{Counted, DecisionRow};
pub use events::{ChainHead, EventFilter};
pub use ledger::Ledger;
pub use tx::Tx;
