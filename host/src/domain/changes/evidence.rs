//! What hcx itself saw of a result.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Code, Digest, Error};

/// A worktree on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workplace {
    /// None for the machine that holds the ledger.
    pub machine: Option<String>,
    pub root: PathBuf,
}

/// A worktree keeps its private copies here, where an agent's sandbox can write.
pub const COPIES_FOLDER: &str = ".hcx/work";

/// If `root` is a private copy, the worktree that it lies in.
pub fn around_copy(root: &std::path::Path) -> Option<&std::path::Path> {
    root.parent()
        .filter(|folder| folder.ends_with(COPIES_FOLDER))?
        .ancestors()
        .nth(2)
}

impl Workplace {
    /// The refusal for a caller that is not where a result was made.
    pub fn elsewhere() -> Error {
        Code::Forbidden.error(
            "This result's files are on another machine.",
            "Review it from the machine that produced it.",
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckRun {
    pub name: String,
    pub passed: bool,
    /// None if it did not start, timed out or was killed.
    pub exit_code: Option<i32>,
    pub seconds: u64,
    /// The artifact that holds its output.
    pub output: Digest,
    /// The end of its output, if it failed.
    pub tail: Option<String>,
    /// True if it could not start, which is the settings' fault and not the result's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unstartable: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The digest of the task's files and `writes`, as the checks left them.
    pub digest: Digest,
    pub checks: Vec<CheckRun>,
}

impl Evidence {
    pub fn failure(&self) -> Option<&CheckRun> {
        self.checks.iter().find(|run| !run.passed)
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Stored {
    pub sha256: Digest,
    pub size: u64,
}
