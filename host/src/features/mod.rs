//! Everything that hcx does beside the ledger. Each folder is one capability, with its operations and its hook logic.
//!
//! [`catalogue`] lists the operations for the engine, and [`hooks`] hands each hook event to the features.

pub mod admin;
pub mod approvals;
pub mod artifacts;
pub mod bus;
pub mod catalogue;
pub mod changes;
pub mod evidence;
pub mod gates;
pub mod handoffs;
pub mod hooks;
pub mod inbox;
pub mod limits;
pub mod memory;
pub mod missions;
#[cfg(test)]
mod recall_quality;
pub mod sessions;
#[cfg(test)]
mod simulation;
pub mod tasks;
