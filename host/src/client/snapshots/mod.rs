//! Snapshots of a worktree, and taking a change back out of it.
//!
//! hcx walks the worktree itself, and compares it with a [`manifest`] of the last snapshot. The files' bytes are git
//! objects, in a private repository in hcx's home. The user's own repository is only ever read: see [`git`].

mod diff;
mod git;
mod ignore_rules;
mod manifest;
mod names;
mod objects;
mod repository;
mod revert;
mod scan;
mod seed;
mod store;
mod suspects;
mod swap;
mod walk;

pub use diff::{INCOMPLETE_MARK, make_patch};
pub use ignore_rules::CACHES;
pub use store::{Snapshots, owner_of, true_patch};
