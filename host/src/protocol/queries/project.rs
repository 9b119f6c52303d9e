//! Queries about the caller's repository. Outside git, they find nothing.

use serde::{Deserialize, Serialize};

use super::Query;
use crate::domain::{Drift, Result, Scope, Worktree};

#[derive(Debug, Serialize, Deserialize)]
pub struct FindOwnScope {}

impl Query for FindOwnScope {
    type Answer = Option<Scope>;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadWorktree {}

impl Query for ReadWorktree {
    type Answer = Option<Worktree>;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CompareWorktree {
    pub then: Worktree,
}

impl Query for CompareWorktree {
    type Answer = Option<Drift>;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}
