//! The query that runs a task's checks.

use serde::{Deserialize, Serialize};

use super::Query;
use super::files::Fingerprint;
use crate::config::Check;
use crate::domain::{Digest, Evidence, Series, Stored};

#[derive(Debug, Serialize, Deserialize)]
pub struct RunChecks {
    /// Identifies this run. Asking again joins the same run, and a run that has been recorded is
    /// never reused.
    pub run: Digest,
    pub files: Fingerprint,
    pub checks: Vec<(String, Check)>,
    pub wait_seconds: u8,
    /// If present, the worktree is recorded before and after the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<Series>,
}

impl Query for RunChecks {
    type Answer = Checked;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// What the reviewer must know about how the checks were run.
    #[serde(default)]
    pub notices: Vec<String>,
    pub evidence: Evidence,
    pub outputs: Vec<Stored>,
    /// The files that changed while the checks ran.
    pub altered: Vec<String>,
    /// The number of the snapshot that was taken as they began.
    #[serde(default)]
    pub started_at: Option<u32>,
}
