//! The commands about sessions. What a session has changed comes from the history on this machine, and all else from the ledger.

pub mod list;
pub mod local;
pub mod show;
pub mod undo;
