//! Queries about the files in the caller's project.

use serde::{Deserialize, Serialize};

use super::Query;
use crate::domain::{Digest, ProjectPath, Stored, SubmittedFile, Timestamp, Workplace};

/// Resolves the `writes` of several tasks to paths from the project's root. They need not exist
/// yet.
#[derive(Debug, Serialize, Deserialize)]
pub struct Locate {
    pub prefixes: Vec<Vec<String>>,
}

impl Query for Locate {
    type Answer = Vec<Vec<ProjectPath>>;
}

/// Puts files in the artifact store: all of them, or none.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoreFiles {
    pub paths: Vec<String>,
    /// If present, the answer also says whether the files, or anything under these prefixes,
    /// changed after this time.
    pub changed: Option<(Vec<ProjectPath>, Timestamp)>,
    /// The worktree that holds the files, if that is not the caller's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workplace>,
}

impl Query for StoreFiles {
    type Answer = StoredFiles;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StoredFiles {
    pub files: Vec<(ProjectPath, Stored)>,
    pub changed: bool,
}

/// Stores again each of a result's files that has changed since it was submitted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refresh {
    pub workplace: Workplace,
    pub files: Vec<SubmittedFile>,
}

impl Query for Refresh {
    /// None for a file that can no longer be stored.
    type Answer = Vec<(ProjectPath, Option<Stored>)>;
}

/// Asks for one digest of everything at or under these paths. A task's evidence is bound to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    pub workplace: Workplace,
    pub paths: Vec<ProjectPath>,
    /// Makes a second query about the same files differ from the first, which would otherwise share
    /// its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub again: bool,
}

impl Query for Fingerprint {
    type Answer = Digest;
}
