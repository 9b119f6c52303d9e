//! Each operation, defined once, and the machinery that runs it.
//!
//! A surface hands a request to the [`Client`], which runs on the agent's machine. The `Service`, which runs
//! beside the ledger, answers it or sends the client on an errand first.

mod accounts;
mod arguments;
mod authority;
mod briefs;
pub mod bus;
mod catalog;
mod client;
mod context;
mod gates;
pub mod gather;
mod hooks;
mod lifecycle;
pub mod memory;
mod metering;
mod operation;
pub mod operator;
mod reply;
mod service;
#[cfg(test)]
mod simulation;
mod staffing;
mod tools;
mod views;

pub use catalog::{find_tool, model_tools, offered_tools};
pub use client::Client;
pub use hooks::{HookCall, Prompt};
pub use operation::{Operation, Tool};
pub use reply::Paged;
pub use tools::missions::Close;
