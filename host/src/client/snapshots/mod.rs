//! Snapshots of a worktree, and taking a change back out of it.
//!
//! hcx walks the worktree itself, and compares it with a [`manifest`] of the last snapshot. The files' bytes are git
//! objects, in a private repository in hcx's home. The user's own repository is only ever read: see [`git`].

mod copy;
mod diff;
mod entries;
mod git;
mod ignore_rules;
mod ignored;
mod lease;
mod manifest;
mod merge;
mod names;
mod objects;
mod prune;
mod record;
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
pub use ignored::MAX_FILE_BYTES as MAX_IGNORED_BYTES;
pub use lease::{Lease, Leased, true_patch};
pub use manifest::Head;
pub use objects::MAX_KEPT_BYTES;
pub use record::{Author, Record};
pub use revert::{Plan, REVERT_TIME};
pub use store::{Locked, Purpose, Snapshots, Taken};
