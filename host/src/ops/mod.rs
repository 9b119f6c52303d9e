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
mod catalog;
mod client;
mod clock;
pub mod compiling;
mod context;
mod gates;
pub mod gather;
pub mod hooks;
mod lifecycle;
pub mod memory;
mod metering;
pub mod operation;
pub mod operator;
mod remote;
mod reply;
pub mod service;
#[cfg(test)]
mod simulation;
mod staffing;
mod tools;
mod views;

pub use catalog::{find_tool, model_tools, offered_tools};
pub use client::Client;
pub use hooks::{HookAnswer, HookCall, Prompt, ServerRules, ThreadLimits, UncountedCall};
pub use operation::{Operation, Tool};
pub use remote::HookFault;
pub use reply::Paged;
pub use service::{Body, WireVersion};
pub use tools::missions::Close;
