//! Each operation, defined once, and the machinery that runs it.
//!
//! A surface hands a request to the [`Client`], which runs on the agent's machine. The `Service`, which runs
//! beside the ledger, answers it or sends the client on a query first.

mod access;
mod accounts;
mod arguments;
mod authority;
mod briefs;
pub mod bus;
pub mod catalog;
mod clock;
mod context;
mod gates;
pub mod hooks;
mod lifecycle;
pub mod memory;
mod metering;
pub mod operation;
pub mod operator;
mod reply;
pub mod service;
#[cfg(test)]
mod simulation;
mod staffing;
pub mod tools;
mod views;

pub use catalog::{find_tool, model_tools, offered_tools};
pub use operation::{Operation, Tool};
pub use reply::Paged;
pub use tools::missions::Close;
