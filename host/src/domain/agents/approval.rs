//! A request that a policy has left to a person, and what became of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hook::ToolInput;
use crate::domain::{AgentId, ApprovalId, Digest, MissionId, Subject, TaskId, Timestamp, secrets};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalState {
    Pending,
    Approved,
    Rejected,
    /// It was approved for one call, which has been made.
    Used,
    /// What it was about has changed, and a later request has taken its place.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub state: ApprovalState,
    /// The task that the answer holds for, or else the agent. A task's next worker can use what its last one asked for.
    pub holder: String,
    pub asker: AgentId,
    pub mission: Option<MissionId>,
    pub task: Option<TaskId>,
    /// Whether it is about the task's result, and so ends with that result's review.
    pub is_about_result: bool,
    /// What the asker wants, to follow "wants to".
    pub action: String,
    /// The request as the person is shown it, without what looks like a secret.
    pub text: String,
    /// What the policies said.
    pub reason: String,
    /// The digest of the request as it was made, and of the reasons.
    pub request: Digest,
    /// Some requests are put to the policies at several steps in a row. This names the attempt or the result that all
    /// those steps belong to, and one approval covers them. Any other request is let through once.
    pub occasion: Option<Digest>,
    /// Whether the approval lasts as long as its holder does.
    pub is_for_task: bool,
    /// Present if the person may approve it for good: it is a command, and no administrator or server has asked about it.
    #[serde(default)]
    pub exact: Option<ExactCommand>,
    /// The person's reason for rejecting it, or their notes on approving it.
    pub notes: Option<String>,
    /// When it was asked for, the latest few times. The decisions of those moments are about it.
    #[serde(default)]
    pub asked_at: Vec<Timestamp>,
    /// The turn in which the asker has waited for it. A later turn is not held, unless it asks again.
    pub waited_in: Option<String>,
    pub updated_at: Timestamp,
}

impl Approval {
    /// A request or an answer is forgotten this long after its last change.
    const LIFE_SECONDS: i64 = 7 * 86_400;

    pub fn oldest_kept(now: Timestamp) -> Timestamp {
        Timestamp(now.0 - Self::LIFE_SECONDS * 1000)
    }

    pub fn subject(&self) -> Subject {
        Subject {
            mission: self.mission,
            task: self.task,
        }
    }

    /// Whether this record answers, or already asks, what `new` asks.
    pub fn covers(&self, new: &Self) -> bool {
        !matches!(self.state, ApprovalState::Used | ApprovalState::Withdrawn)
            && self.request == new.request
            && (self.is_for_task || self.occasion == new.occasion)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExactCommand {
    /// The whole line, without what looks like a secret.
    pub command: String,
    /// Where it runs, if that is not the project's root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

impl ExactCommand {
    pub fn of(input: &ToolInput) -> Option<Self> {
        let place = input.place.as_ref()?;
        Some(Self {
            command: input.command.clone()?,
            folder: Some(place.spell(&place.folder)).filter(|it| it != "."),
        })
    }

    pub fn redacted(&self) -> Self {
        Self {
            command: secrets::redacted_command(&self.command),
            ..self.clone()
        }
    }
}

/// The tool call that a thread has just been let through with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ApprovedCall {
    /// The files that it patches.
    pub edits: Vec<String>,
    /// Those of them that had no unapproved change before it. What it makes of them is not asked about again at review.
    pub clean: Vec<String>,
}
