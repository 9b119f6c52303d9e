//! The client's part in a hook: it decides whether to ask the ledger, and what to answer if it cannot.

pub mod decide;
pub mod deletions;
pub mod fault;
pub mod halt;
pub mod invocation;
mod ledger;
mod prompt;
pub mod records;
mod room;
mod server_rules;
pub mod stand_in;
pub mod stop_checks;
pub mod turns;
mod uncounted;
