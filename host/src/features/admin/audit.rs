//! The record of what happened, and proof that it is whole.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::{AgentId, Code, Digest, MissionId, Result, TaskId};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::artifacts::{self, Piece};
use crate::store::{ChainHead, EventFilter};

const DOWNLOAD_PIECE_BYTES: usize = 3 << 20;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub mission_id: Option<MissionId>,
    pub task_id: Option<TaskId>,
    pub after: Option<u32>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Events {
    pub events: Vec<EventRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EventRow {
    pub seq: i64,
    pub at: String,
    pub mission_id: Option<MissionId>,
    pub task_id: Option<TaskId>,
    pub actor: Option<AgentId>,
    pub kind: String,
    #[schemars(with = "EventData")]
    pub data: Value,
}

/// The one field that events of different kinds have in common.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes a schema")]
struct EventData {
    text: Option<String>,
}

impl Operation for Log {
    const NAME: &str = "log";
    const ABOUT: &str = "A page of events, oldest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Events;

    fn apply(&self, cx: &Context) -> Result<Events, Abort> {
        let of_task = self
            .task_id
            .map(|id| cx.tx.task(id))
            .transpose()?
            .map(|task| task.mission);
        let mission = self
            .mission_id
            .map(|id| cx.tx.mission(id))
            .transpose()?
            .map(|mission| mission.id)
            .or(of_task);
        let filter = EventFilter {
            mission,
            task: self.task_id,
            after: self.after.map(i64::from),
        };
        let events = cx
            .tx
            .events(
                filter,
                cx.row_limit(self.limit.unwrap_or(cx.environment.event_page_size)),
            )?
            .into_iter()
            .map(|stored| {
                let seq = stored.seq;
                let it = stored.event;
                let mission_id = it.subject.mission;
                let task_id = it.subject.task;
                EventRow {
                    seq,
                    at: it.at.to_string(),
                    mission_id,
                    task_id,
                    actor: it.actor,
                    kind: it.kind.to_string(),
                    data: it.data,
                }
            });
        Ok(Events {
            events: events.collect(),
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// Chain heads that were printed earlier. Each must still lie on a chain.
    pub heads: Option<Vec<Digest>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Chains {
    pub ok: bool,
    pub chains: Vec<ChainHead>,
}

impl Operation for Verify {
    const NAME: &str = "audit_verify";
    const ABOUT: &str = "Recompute the event chains.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Chains;

    fn apply(&self, cx: &Context) -> Result<Chains, Abort> {
        Ok(Chains {
            ok: true,
            chains: cx.tx.verify_chains(
                cx.request.confinement(),
                self.heads.as_deref().unwrap_or_default(),
            )?,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Download {
    pub sha256: Digest,
    pub offset: u64,
}

impl Operation for Download {
    const NAME: &str = "artifact_download";
    const ABOUT: &str = "A large piece of an artifact, in base64.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Piece;

    fn apply(&self, cx: &Context) -> Result<Piece, Abort> {
        Ok(artifacts::read_piece(
            cx,
            self.sha256,
            self.offset,
            DOWNLOAD_PIECE_BYTES,
            |bytes| Err(bytes),
        )?)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Find {
    pub prefix: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub sha256: Digest,
}

impl Operation for Find {
    const NAME: &str = "artifact_find";
    const ABOUT: &str = "The artifact whose digest starts this way.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Found;

    fn apply(&self, cx: &Context) -> Result<Found, Abort> {
        let prefix = self.prefix.trim().to_lowercase();
        if !(4..=64).contains(&prefix.len()) || !prefix.chars().all(|c| c.is_ascii_hexdigit()) {
            return Code::InvalidArgument.refuse(
                "That is not the start of a digest.",
                "Give 4 to 64 hex digits.",
            );
        }
        match cx.tx.artifacts_starting_with(&prefix, 2)?[..] {
            [sha256] => Ok(Found { sha256 }),
            [] => Code::NotFound.refuse(
                format!("No artifact of this project starts with {prefix}."),
                "`hcx show` gives a task's digests.",
            ),
            _ => Code::Conflict.refuse(
                format!("Several artifacts start with {prefix}."),
                "Give more digits.",
            ),
        }
    }
}
