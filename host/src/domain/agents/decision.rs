//! What the policies are asked about, and what they answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::Digest;
use crate::domain::event::Subject;

/// One policy's answer, with all that is needed to ask again.
#[derive(Clone, Debug)]
pub struct Decision {
    pub subject: Subject,
    pub gate: &'static str,
    pub policy: String,
    pub component: Digest,
    pub enforced: bool,
    pub verdict: PolicyVerdict,
    pub rule: Option<String>,
    pub message: Option<String>,
    /// The request, the facts and the settings. None for a decision that is only counted.
    pub inputs: Option<[Value; 3]>,
}

impl Decision {
    /// Names a policy's rule, so that a repeat of its warning can be recognised.
    pub fn source_of(policy: &str, rule: Option<&str>) -> String {
        format!("{policy}/{}", rule.unwrap_or_default())
    }

    /// The policy and rule of a decision that stopped nothing: a warning, or anything but an allow
    /// from a monitored policy.
    pub fn advisory_source(&self) -> Option<String> {
        let is_advisory = self.verdict == PolicyVerdict::Warn
            || !self.enforced && self.verdict != PolicyVerdict::Allow;
        is_advisory.then(|| Self::source_of(&self.policy, self.rule.as_deref()))
    }
}

/// The moment at which a policy is asked. Components see it as a string, whose spellings are part of the WIT contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    /// A mission is opened.
    Create,
    /// A task is created.
    Allocate,
    /// A task's limits change.
    SetBudget,
    /// A task's effort changes.
    SetEffort,
    /// An agent is about to be started or woken.
    Spawn,
    /// An agent takes a task.
    Claim,
    /// Codex first names a running thread's model or effort, or changes it.
    FirstSight,
    /// An agent calls a tool.
    ToolCall,
    /// A reviewer takes a result.
    Assign,
    /// A worker hands in a result.
    Submit,
    /// A result's checks are to run.
    Check,
    /// A result is approved or rejected.
    Verify,
    /// A verified result becomes final.
    Commit,
    /// A mission is to be closed as completed.
    Close,
    /// A session's turn is to end.
    Stop,
}

/// The mildest comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PolicyVerdict {
    Allow,
    Warn,
    /// It is refused until a person approves it.
    Ask,
    Deny,
    /// The component gave no answer. From an enforcing policy, that counts as a denial.
    Failed,
}

/// How the caller of a review step stands to the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Relation {
    Parent,
    Ancestor,
    Reviewer,
    None,
}
