//! The inbox: whatever needs the person, and the ways in which they settle it.
//!
//! Nothing is queued. The items are worked out from the ledger each time, so one that has been settled in any way is gone.

mod approvals;
pub mod hooks;
pub mod items;
mod limits;
pub mod list;
pub mod news;
pub mod obstacles;
mod questions;
pub mod seen;
mod sessions;
pub mod settle;
pub mod show_task;
mod tasks;
mod verdicts;
