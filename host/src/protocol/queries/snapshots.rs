//! Queries about the snapshots of a worktree. Clients of the first release know none of these.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Query;
use crate::domain::{ChangeSet, Diff, Error, Interval, Series, Stored, Workplace};

/// Takes a snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observe {
    pub series: Series,
    /// The number of the latest snapshot that the ledger has seen. None if this is to be its first.
    pub since: Option<u32>,
    /// Makes a second snapshot in one request differ from the first, which would otherwise share its answer.
    pub again: bool,
    pub max_seconds: u8,
}

impl Query for Observe {
    const NAME: &str = "Observe";
    /// A failure is an answer, since most steps go on without their snapshot.
    type Answer = Result<Observed, Error>;

    /// Another request may move `since` on while this one is being answered. The answer then only holds more than is needed.
    fn key(&self) -> Value {
        json!([self.series, self.since.is_some(), self.again])
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Observed {
    /// Empty if the series has been lost.
    pub origin: String,
    pub latest: u32,
    /// Those after `since`, oldest first.
    pub intervals: Vec<Interval>,
}

/// Stores a patch for each change set.
#[derive(Debug, Serialize, Deserialize)]
pub struct MakeDiffs {
    pub series: Series,
    pub sets: Vec<ChangeSet>,
}

impl Query for MakeDiffs {
    const NAME: &str = "MakeDiffs";
    type Answer = Result<Vec<(Diff, Stored)>, Error>;
}

/// Resolves paths that name other worktrees of the caller's repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct LocateWorkspaces {
    pub paths: Vec<String>,
}

impl Query for LocateWorkspaces {
    const NAME: &str = "LocateWorkspaces";
    type Answer = Vec<Workplace>;
}
