//! What the ledger records about its own history.

use serde_json::Value;

use super::{AgentId, MissionId, Task, TaskId, Timestamp};

/// What an event or decision is about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Subject {
    pub mission: Option<MissionId>,
    pub task: Option<TaskId>,
}

impl From<MissionId> for Subject {
    fn from(mission: MissionId) -> Self {
        Self {
            mission: Some(mission),
            task: None,
        }
    }
}

impl From<&Task> for Subject {
    fn from(task: &Task) -> Self {
        Self {
            mission: Some(task.mission),
            task: Some(task.id),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Timestamp,
    pub subject: Subject,
    /// None for what hcx does by itself, such as ending a lease.
    pub actor: Option<AgentId>,
    pub kind: String,
    pub data: Value,
}

/// One policy's answer, with all that is needed to ask again.
#[derive(Clone, Debug)]
pub struct Decision {
    pub subject: Subject,
    pub gate: &'static str,
    pub policy: String,
    pub component: super::Digest,
    pub enforced: bool,
    /// `allow`, `warn`, `deny` or `failed`.
    pub verdict: &'static str,
    pub rule: Option<String>,
    pub message: Option<String>,
    /// The request, the facts and the settings. None for a decision that is only counted.
    pub inputs: Option<[Value; 3]>,
}

impl Decision {
    /// Names a policy's rule, so that a repeat of its finding can be recognised.
    pub fn source_of(policy: &str, rule: Option<&str>) -> String {
        format!("{policy}/{}", rule.unwrap_or_default())
    }

    /// The source of a finding that stopped nothing: a warning, or anything from a monitored policy.
    pub fn advisory_source(&self) -> Option<String> {
        let is_advisory = self.verdict == "warn" || !self.enforced && self.verdict != "allow";
        is_advisory.then(|| Self::source_of(&self.policy, self.rule.as_deref()))
    }
}
