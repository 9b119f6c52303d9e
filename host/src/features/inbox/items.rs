//! One thing that needs the person.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{MemoryId, MissionId, TaskId};
use crate::features::limits::overview::LimitRow;

/// In the order in which they are listed: what holds work up comes first.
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
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ItemKind {
    /// A request that a policy has left to the person.
    Approval,
    Question,
    Result,
    /// A limit that has been reached, with any threads that it holds.
    Limit,
    /// Threads that are held for something other than a limit.
    Held,
    Failed,
    /// A session has ended its turn with a verdict that is no pass.
    Check,
    Memory,
    /// A mission has ended. That is news, and is never in the inbox.
    Mission,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub kind: ItemKind,
    /// What `hcx approve`, `hcx answer` or `hcx memory review` calls it.
    pub id: Option<String>,
    /// It stays the same for as long as the item waits, and differs if the same thing needs the person again.
    pub key: String,
    /// What a decision about it passes as `seen`.
    pub seen: Option<crate::domain::Digest>,
    /// One line.
    pub title: String,
    /// The request, the question, the result's summary, the failure or the statement, whole.
    pub text: Option<String>,
    /// Why a request or a result was not passed.
    pub reason: Option<String>,
    /// The command that settles it. Words in capitals are for the person to fill in.
    pub command: String,
    /// Another way to settle it.
    pub other_command: Option<String>,
    /// Present if `hcx approve --always` takes it.
    pub may_be_remembered: Option<bool>,
    pub mission_id: Option<MissionId>,
    pub task_id: Option<TaskId>,
    /// The task's version, which a verdict may name as its `expected_version`.
    pub version: Option<u32>,
    pub memory_id: Option<MemoryId>,
    /// The changed files that a check protects. A result passes only if the person accepts them.
    pub protected: Option<Vec<String>>,
    /// Absent for a window of the subscription, which cannot be raised.
    pub limit: Option<LimitRow>,
    /// A higher limit, by its measure, as a person would type it.
    pub suggested: Option<BTreeMap<String, String>>,
    /// The names of the threads that are halted.
    pub threads: Option<Vec<String>>,
}

impl Item {
    pub fn new(kind: ItemKind, key: String, title: String, command: String) -> Self {
        Self {
            kind,
            id: None,
            seen: None,
            key,
            title,
            command,
            text: None,
            reason: None,
            other_command: None,
            may_be_remembered: None,
            mission_id: None,
            task_id: None,
            version: None,
            memory_id: None,
            protected: None,
            limit: None,
            suggested: None,
            threads: None,
        }
    }
}
