//! What the ledger records about its own history.

use serde_json::Value;

use super::{AgentId, MessageKind, MissionId, Task, TaskId, Timestamp};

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
    pub kind: EventKind,
    pub data: Value,
}

/// The stored name of each kind is part of the audit chain, so it never changes.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    MissionCreated,
    MissionAttached,
    MissionPaused,
    MissionResumed,
    MissionClosed,
    BudgetSet,
    UsageReported,
    ThreadHalted,
    HoldsReleased,

    TaskAllocated,
    TaskReady,
    TaskClaimed,
    TaskStarted,
    TaskBlocked,
    TaskAnswered,
    TaskReleased,
    LeaseRevoked,
    TaskCommitted,
    TaskFailed,
    TaskCancelled,
    TaskSuperseded,
    EffortSet,
    SpawnDenied,

    ResultSubmitted,
    ResultChecked,
    CheckFailed,
    EvidenceStale,
    ResultApproved,
    ResultVerified,
    ResultRejected,
    ChangesAccepted,
    ChangesReverted,
    RevertUndone,
    WritesWidened,
    ArtifactStored,

    PolicyDenied,
    PolicyFailed,
    ApprovalAsked,
    ApprovalGranted,
    ApprovalRejected,
    ApprovalUsed,
    TokenCreated,
    TokenRevoked,

    MemoryProposed,
    MemoryAdded,
    MemoryAccepted,
    MemoryRejected,
    MemoryRevised,
    MemoryRetired,
    MemoryForgotten,
    HandoffPrepared,
    HandoffCommitted,
    HandoffAcknowledged,
    HandoffForgotten,
    ContractCreated,
    OutcomeRecorded,

    AgentRegistered,
    AgentStarted,
    AgentEnded,
    TaskReturned,
    /// A step in the life of a message on the bus. It is only written, and is read back by its name.
    #[strum(to_string = "{0}_{1}")]
    Mail(MessageKind, MailStep),

    /// A name that this version has no variant for.
    #[strum(default)]
    Other(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum MailStep {
    #[default]
    Sent,
    Claimed,
    Completed,
    Failed,
}
