//! A mission, and the states that it can be in.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Account, AgentId, Code, Digest, MissionId, Result, Risk, State, ThreadId, Timestamp, Usage,
    UsageLimit, text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MissionState {
    Active,
    Paused,
    Completed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mission {
    pub id: MissionId,
    pub state: MissionState,
    pub version: u32,
    pub objective: String,
    pub success_criteria: Vec<String>,
    pub risk: Risk,
    pub director: AgentId,
    /// The director's Codex session, if it is a thread.
    pub session: Option<ThreadId>,
    /// Whether hcx's hooks ran the last time that it could tell.
    pub hooks: bool,
    /// When anyone last worked in it. None once the director's session has ended.
    pub active_at: Option<Timestamp>,
    /// Whether the director has ended its turn, and has done nothing since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_director_idle: bool,
    pub account: Account,
    /// What it had used when the director's session took it over.
    pub inherited: Usage,
    /// The operator chose its limits, so no ceiling lowers them.
    pub budget_by_operator: bool,
    /// The operator has chosen the limits of one of its tasks.
    #[serde(default)]
    pub task_budget_by_operator: bool,
    /// It was closed with a limit reached, which stops its director until the person speaks again.
    pub closed_exhausted: bool,
    /// Its worktree was examined when it was closed.
    #[serde(default)]
    pub closed_with_snapshots: bool,
    /// Present from when the subscription was used up until a model responds again. Its clocks stand still meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_limit: Option<UsageLimit>,
    /// The digest of the request that created it, by which a repeat is recognised.
    pub request: Digest,
}

impl Mission {
    pub const DIRECTOR_ROLE: &str = "sol";

    pub fn used_by_session(&self, now: Timestamp) -> Usage {
        self.account.used(now).less(self.inherited)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, MissionState::Active | MissionState::Paused)
    }

    /// Refuses unless the mission is open and not paused. New work needs this, while winding work
    /// up needs only an open mission.
    pub fn require_active(&self) -> Result<()> {
        if self.state == MissionState::Paused {
            let hint = format!(
                "End your turn; your work is kept. The user can run `hcx mission resume {}`.",
                self.id
            );
            return Code::InvalidState.refuse(format!("{} is paused.", self.id), hint);
        }
        self.require_open()
    }

    pub fn require_open(&self) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        Code::InvalidState.refuse(
            format!("{} is {}.", self.id, self.state),
            "Stop, or create a new mission.",
        )
    }

    /// Whether tasks in these states amount to a completed mission.
    pub fn require_complete(
        &self,
        tasks: &BTreeMap<State, u32>,
        accept_failed: bool,
    ) -> Result<()> {
        let open: Vec<_> = tasks.iter().filter(|(state, _)| state.is_live()).collect();
        let (problem, hint) = if !open.is_empty() {
            let open = text::join(open.iter().map(|(state, count)| format!("{count} {state}")));
            (
                format!("open tasks: {open}"),
                "Finish or cancel them; recovery_snapshot lists them.",
            )
        } else if !tasks.contains_key(&State::Committed) {
            (
                "no committed task".into(),
                "Commit a task, or close it as cancelled.",
            )
        } else if !accept_failed && let Some(count) = tasks.get(&State::Failed) {
            (
                format!("failed tasks: {count}"),
                "Supersede them, or pass accept_failed and tell the user.",
            )
        } else {
            return Ok(());
        };
        Code::InvalidState.refuse(format!("{} has {problem}.", self.id), hint)
    }
}
