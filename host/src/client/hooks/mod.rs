//! The client's part in a hook: it decides whether to ask the ledger, and what to answer if it cannot.

pub mod consult;
pub mod fault;
pub mod halting;
pub mod invocation;
mod ledger;
mod notes;
mod prompt;
mod read_ahead;
