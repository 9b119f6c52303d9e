//! What has changed in a mission's worktrees, and which task answers for it.
//!
//! [`watching`] has the client take a snapshot whenever a task starts or stops. [`distribute`] then gives each edit
//! since the last snapshot to the tasks that could have made it.

pub mod attempts;
pub mod copies;
pub mod diffs;
mod distribute;
pub mod views;
pub mod worktrees;
