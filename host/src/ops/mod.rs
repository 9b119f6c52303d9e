//! Each operation, defined once, and the machinery that runs it.
//!
//! A surface hands a request to the [`Client`], which runs on the agent's machine. The `Service`, which runs
//! beside the ledger, answers it or sends the client on a query first.

pub mod accounts;
pub mod authority;
pub mod briefs;
pub mod bus;
pub mod catalog;
pub mod gates;
pub mod hooks;
pub mod leases;
pub mod lifecycle;
pub mod memory;
pub mod metering;
pub mod operator;
#[cfg(test)]
mod simulation;
pub mod staffing;
pub mod tools;
pub mod views;
