//! The history of a worktree's sessions: which turn made which edit, and taking turns back. It stays on this machine.
//!
//! A turn is a range of the worktree's snapshots. An edit in that range is the turn's if the file's time shows that one of the
//! turn's tools was running.

mod journal;
mod prune;
mod tell_ledger;
mod turn;
mod undo;
mod undone;
pub mod watcher;

pub use journal::{History, Opening, Refreshed};
pub use tell_ledger::{COMMAND_TIME, Revert, catch_up, tell_ledger, tell_of_revert};
pub use turn::{Member, Turn};
pub use undo::{Outcome, Request};
pub use undone::Undone;
