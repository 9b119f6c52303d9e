//! Where one session leaves the work for the next, and what was agreed about it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, ContractId, Digest, HandoffId, MissionId, Scope, Timestamp};

/// The part of a handoff that the agent writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandoffNotes {
    pub objective: String,
    pub state: String,
    pub next_steps: Vec<String>,
    pub decisions: Option<Vec<String>>,
    pub open_questions: Option<Vec<String>>,
}

/// The state of the worktree, as git reports it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Worktree {
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// What each uncommitted file holds. None for one that is deleted or cannot be read.
    pub changed: BTreeMap<String, Option<Digest>>,
}

/// How a worktree differs from the one in a handoff.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Newest first.
    pub new_commits: Vec<String>,
    pub changed_files: Vec<String>,
    /// The handoff's commit is not in this worktree's history.
    pub diverged: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handoff {
    pub id: HandoffId,
    /// The caller's own name for this handoff, by which a retry is recognised.
    pub source_id: String,
    /// None until it is committed. After that it never changes.
    pub revision: Option<u32>,
    pub by: AgentId,
    pub at: Timestamp,
    pub notes: HandoffNotes,
    pub worktree: Option<Worktree>,
    pub mission: Option<MissionId>,
    /// The scope that its repository has when nothing binds it.
    pub project: Scope,
    pub taken_by: Vec<AgentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContractOutcome {
    Completed,
    Partial,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    pub contract_id: ContractId,
    pub objective: String,
    pub acceptance_criteria: Option<Vec<String>>,
    pub constraints: Option<Vec<String>>,
    pub outcome: Option<ContractOutcome>,
    pub summary: Option<String>,
    pub evidence: Option<Vec<String>>,
}
