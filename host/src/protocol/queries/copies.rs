//! Queries about a task's private copy of a worktree.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Query;
use crate::domain::{ChangeSet, Error, ProjectPath, Series, TaskId, Workplace};

#[derive(Debug, Serialize, Deserialize)]
pub struct MakeCopy {
    pub original: Workplace,
    pub copy: Workplace,
    pub wait_seconds: u8,
}

impl Query for MakeCopy {
    /// A failure is an answer, since a commit goes on without the copies of the tasks that it makes ready.
    type Answer = Result<(), Error>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merging {
    pub task: TaskId,
    pub original: Series,
    pub copy: Series,
}

/// Merges what has changed in the original into the copy. The next snapshot tells the ledger what was done.
#[derive(Debug, Serialize, Deserialize)]
pub struct UpdateCopy(pub Merging);

impl Query for UpdateCopy {
    type Answer = Conflicts;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Conflicts {
    pub files: Vec<ProjectPath>,
    pub are_new: bool,
}

/// Makes the copy's changes in the original, all or none.
#[derive(Debug, Serialize, Deserialize)]
pub struct Land {
    pub merging: Merging,
    pub changes: ChangeSet,
    /// Whether checks have passed on the copy, so that any later change of the original would go unchecked with it.
    pub is_checked: bool,
    pub accepted: Vec<ProjectPath>,
}

impl Query for Land {
    /// False if the original has moved on. A failure is an answer, so that the review is kept.
    type Answer = Result<bool, Error>;

    fn key(&self) -> Value {
        json!(self.merging)
    }
}
