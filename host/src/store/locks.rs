//! What a writer locks, where the database lets several write at once.
//!
//! Every write loads a record, changes it and stores it again, which is right only under a lock. A write starts with the
//! lock on its scope. Each query on a table that spans scopes takes that table's lock itself, so no operation has to
//! know which it needs. With SQLite there is one writer at a time, and none of this applies.

use crate::domain::Scope;

/// The scope that holds the bus's own chain of events.
pub const BUS_SCOPE: &str = "hcx:bus";
/// The scope that holds the chain of events about tokens.
pub const ACCESS_SCOPE: &str = "hcx:access";

/// A writer waits for locks only in this order, so no two can wait for each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Lock {
    #[display("scope {_0}")]
    Scope(String),
    /// The missions that one Codex session directs, in any scope.
    #[display("session {_0}")]
    Session(String),
    #[display("bus")]
    Bus,
    #[display("tokens")]
    Tokens,
    /// The sessions, days, quota and holds of the token with this name.
    #[display("limits {_0}")]
    Limits(String),
    #[display("news")]
    News,
    /// Deleting the expired prompts of every scope.
    #[display("expired prompts")]
    ExpiredPrompts,
}

impl Lock {
    pub fn of_scope(scope: &Scope) -> Self {
        match scope.0.as_str() {
            BUS_SCOPE => Self::Bus,
            ACCESS_SCOPE => Self::Tokens,
            name => Self::Scope(name.into()),
        }
    }
}
