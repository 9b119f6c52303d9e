//! Queries about the snapshots of a worktree.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Query;
use crate::domain::{
    Change, ChangeSet, Diff, Error, FileVersion, Interval, ProjectPath, Revert, Series, Stored,
    Workplace,
};

/// Takes a snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observe {
    pub series: Series,
    /// The origin and the number of the latest snapshot that the ledger has seen.
    pub since: (String, u32),
    /// For how many milliseconds the ledger has seen no snapshot. None if the mission is only now beginning here.
    pub unseen_ms: Option<i64>,
    /// Once a mission has ended, only the reverts of its tasks concern it.
    pub only_reverts: bool,
    pub moment: Moment,
    pub max_seconds: u8,
}

/// Several snapshots in one request need a query each, and this tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    Now,
    AfterChecks,
    AfterRevert,
}

impl Query for Observe {
    /// A failure is an answer, since most steps go on without their snapshot.
    type Answer = Result<Observed, Error>;

    /// Another request may move `since` on while this one is being answered. The answer then only holds more than is needed.
    fn key(&self) -> Value {
        json!([self.series, self.unseen_ms.is_some(), self.moment])
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Observed {
    pub origin: String,
    pub latest: u32,
    /// Those after `since`, oldest first. If the origin is another, one interval stands for all the time unseen.
    pub intervals: Vec<Interval>,
}

/// Takes changes out of the worktree, all or none. The next snapshot tells the ledger what was done.
#[derive(Debug, Serialize, Deserialize)]
pub struct TakeOut {
    pub series: Series,
    pub changes: ChangeSet,
    pub revert: Revert,
}

impl Query for TakeOut {
    type Answer = TakenOut;

    /// Once it has been done, the operation may find other changes left. It must not be done twice.
    fn key(&self) -> Value {
        json!(self.series)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TakenOut {
    pub files: Vec<ProjectPath>,
    /// Whether an earlier revert was cut off, and has been rolled back.
    pub has_rolled_back: bool,
}

/// For each change, and a later version of its file, whether that version lacks the change.
#[derive(Debug, Serialize, Deserialize)]
pub struct FindMissing {
    pub series: Series,
    pub changes: Vec<(Change, FileVersion)>,
}

impl Query for FindMissing {
    type Answer = Vec<bool>;
}

/// Stores a patch for each change set.
#[derive(Debug, Serialize, Deserialize)]
pub struct MakeDiffs {
    pub series: Series,
    pub sets: Vec<ChangeSet>,
}

impl Query for MakeDiffs {
    type Answer = Result<Vec<(Diff, Stored)>, Error>;
}

/// Resolves paths that name other worktrees of the caller's repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct LocateWorkspaces {
    pub paths: Vec<String>,
}

impl Query for LocateWorkspaces {
    type Answer = Vec<Workplace>;
}
