//! Runs operations against the ledger: access, arguments, transactions, receipts and the size of replies.
//!
//! It knows no feature. A request is handled by the [`Catalogue`], which the features fill in.

mod abort;
mod access;
mod arguments;
mod call;
mod catalogue;
mod clock;
mod context;
mod correction;
mod operation;
mod pending;
mod problems;
mod receipt;
pub mod reply;
mod schema;
mod service;
mod tool;

pub use abort::{Abort, MailWait, catch};
pub use access::{Callers, require_writer};
pub use call::{Call, Housekeeping};
pub use catalogue::{Catalogue, Step};
pub use clock::Clock;
pub use context::Context;
pub use operation::{Operation, OperationKind};
pub use pending::CommitMode;
pub use problems::Problems;
pub use service::Service;
pub use tool::{Audience, Tool};
