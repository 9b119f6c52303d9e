//! Runs operations against the ledger: access, arguments, transactions, receipts and the size of replies.
//!
//! It knows no feature. Whoever opens a [`Service`] hands it the [`Catalogue`].

mod abort;
mod access;
mod arguments;
mod call;
mod catalogue;
mod clock;
mod context;
mod operation;
mod receipt;
pub mod reply;
mod schema;
mod service;
mod tool;

pub use abort::{Abort, catch};
pub use access::{Callers, require_writer};
pub use call::{Call, CommitMode};
pub use catalogue::Catalogue;
pub use clock::Clock;
pub use context::Context;
pub use operation::{Operation, OperationKind};
pub use service::Service;
pub use tool::{Audience, Tool};
