//! The agents on the bus, and their mail.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    AgentId, BusName, Duty, MessageId, Scope, TaskId, ThreadId, Timestamp, TokenName,
};

/// An agent whose process cannot be seen is offline after this long a silence.
const PRESENCE_SECONDS: u32 = 120;

/// Codex's sandbox modes, ordered from the narrowest to the widest.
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
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

/// Identifies one process. The start time tells it from a later process that gets the same pid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    /// The boot and the process namespace in which `pid` is valid.
    pub host: String,
    pub pid: u32,
    pub started: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerKind {
    #[default]
    Persistent,
    Once,
    Interactive,
}

/// What a worker was started with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerSpec {
    #[serde(default)]
    pub host: crate::domain::HostId,
    pub kind: WorkerKind,
    pub workspace: PathBuf,
    /// The sandbox, the model and the effort are left to Codex's own settings where they are None.
    pub sandbox: Option<Sandbox>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub assignment: Option<(TaskId, Duty)>,
    /// The scope of the agent that started it, which is where its assignment is.
    pub scope: Scope,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worker {
    #[serde(rename = "orders")]
    pub spec: WorkerSpec,
    pub starter: AgentId,
    /// A random word that tells the present process from an earlier one that it replaced.
    pub ticket: String,
    /// The thread that its next task resumes.
    pub thread: Option<ThreadId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub name: BusName,
    pub label: Option<String>,
    /// The caller that speaks under this name.
    pub holder: Option<AgentId>,
    /// On a team's server, the name belongs to the token that first used it.
    pub token: Option<TokenName>,
    /// How deeply it is nested: 0 for an agent that is no worker, 1 for that agent's worker, and so
    /// on.
    pub depth: u32,
    pub process: Option<ProcessId>,
    pub seen_at: Timestamp,
    /// Why it has left the bus. This is set once its open tasks have been dealt with.
    pub ended: Option<String>,
    /// The newest message that its hooks have told it of.
    pub announced: Option<MessageId>,
    pub worker: Option<Worker>,
}

impl Member {
    pub fn new(name: BusName, token: Option<TokenName>, now: Timestamp) -> Self {
        let (label, holder, process, ended, announced, worker) = Default::default();
        Self {
            name,
            label,
            holder,
            token,
            depth: 0,
            process,
            seen_at: now,
            ended,
            announced,
            worker,
        }
    }

    /// `alive` says whether its process runs. If that is unknown, it is online for a while after it
    /// was last seen.
    pub fn is_online(&self, alive: Option<bool>, now: Timestamp) -> bool {
        self.ended.is_none() && alive.unwrap_or(now < self.seen_at.plus_seconds(PRESENCE_SECONDS))
    }

    /// A worker's loop sends heartbeats. Anyone else may be silent at work for as long as a lease.
    pub fn has_died(&self, alive: Option<bool>, lease_seconds: u32, now: Timestamp) -> bool {
        let grace = if self.has_a_loop() {
            PRESENCE_SECONDS
        } else {
            lease_seconds
        };
        self.ended.is_none() && !alive.unwrap_or(now < self.seen_at.plus_seconds(grace))
    }

    pub fn kind(&self) -> Option<WorkerKind> {
        self.worker.as_ref().map(|worker| worker.spec.kind)
    }

    /// Whether it is a worker that is not known to have ended.
    pub fn is_at_work(&self) -> bool {
        self.worker.is_some() && self.ended.is_none()
    }

    /// Whether hcx's own loop takes its tasks and runs Codex on each. An interactive worker polls
    /// for itself.
    pub fn has_a_loop(&self) -> bool {
        self.kind()
            .is_some_and(|kind| kind != WorkerKind::Interactive)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[derive(Default)]
pub enum MessageKind {
    Task,
    #[default]
    Message,
    Reply,
    /// A message from hcx itself, about a task whose worker died.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageState {
    Unread,
    Claimed,
    Completed,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub from: BusName,
    pub to: BusName,
    pub kind: MessageKind,
    pub state: MessageState,
    pub sent_at: Timestamp,
    pub in_reply_to: Option<MessageId>,
    /// Whether it is a reply that reports a failure.
    pub failed: bool,
    pub answer: Option<MessageId>,
    pub claims: u32,
    pub text: String,
}
