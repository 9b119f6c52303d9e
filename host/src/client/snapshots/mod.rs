//! Snapshots of a worktree, taken with git in a private repository in hcx's home.
//!
//! The user's own repository is only ever read. See [`git`] for how that is ensured.

mod diff;
mod git;
mod history;
mod ignored;
mod objects;
mod revert;
mod scan;
mod seed;
mod series;

pub use diff::make_patch;
pub use revert::revert;
pub use seed::CACHES;
pub use series::{Snapshots, owner_of};
