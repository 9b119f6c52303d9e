//! Queries for starting the bus's workers, and for waiting on their mail.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Query;
use crate::domain::{BusName, HostId, ProcessId, Result, WorkerSpec};

/// Resolves the folder that a worker is to run in, and checks that Codex is installed.
#[derive(Debug, Serialize, Deserialize)]
pub struct FindWorkspace {
    /// None asks for the first that is installed.
    pub host: Option<HostId>,
    pub path: Option<PathBuf>,
}

impl Query for FindWorkspace {
    type Answer = Workspace;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub host: HostId,
    pub path: PathBuf,
    /// Whether the caller could write this folder from inside its own sandbox.
    pub is_callers: bool,
    /// A file of the host's settings that applies there, and that a sandboxed caller could have written.
    pub nested_settings: Option<PathBuf>,
}

/// Starts a worker's process. The process waits until the ledger holds its ticket, and exits if
/// that never happens.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub name: BusName,
    pub spec: WorkerSpec,
    pub open_terminal: bool,
}

impl Query for Launch {
    type Answer = Launched;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Launched {
    pub ticket: String,
    pub process: Option<ProcessId>,
    /// What a person runs to see an interactive Codex, or to start it.
    pub command: Option<String>,
    pub started: bool,
}

/// Is answered only if the caller is still waiting. A poll asks this before it claims mail.
#[derive(Debug, Serialize, Deserialize)]
pub struct StillThere {}

impl Query for StillThere {
    type Answer = ();

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(())
    }
}
