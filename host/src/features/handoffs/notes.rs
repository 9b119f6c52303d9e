//! Leaving work for another session, and picking it up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    AgentId, Code, Contract, Drift, EventKind, Handoff, HandoffId, HandoffNotes, Mission,
    MissionId, Result, Subject, Text,
};
use crate::engine::reply::{Paged, listed};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::memory::DATA_NOTE;
use crate::features::tasks::authority;
use crate::protocol::queries::{CompareWorktree, FindOwnScope, ReadWorktree};

const FILES_SHOWN: usize = 40;
const CONTRACTS_SHOWN: u32 = 5;

/// What hcx adds to the agent's notes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HandoffFacts {
    pub handoff_id: HandoffId,
    /// Absent until the handoff is committed.
    pub revision: Option<u32>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub changed_files: Option<Vec<String>>,
    pub more_files: Option<usize>,
    pub mission_id: Option<MissionId>,
}

impl From<&Handoff> for HandoffFacts {
    fn from(it: &Handoff) -> Self {
        let worktree = it.worktree.clone().unwrap_or_default();
        Self {
            handoff_id: it.id,
            revision: it.revision,
            branch: worktree.branch,
            commit: worktree.commit,
            more_files: worktree
                .changed
                .len()
                .checked_sub(FILES_SHOWN)
                .filter(|&more| more > 0),
            changed_files: listed(worktree.changed.into_keys().take(FILES_SHOWN)),
            mission_id: it.mission,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Record {
    #[serde(flatten)]
    pub notes: HandoffNotes,
    #[serde(flatten)]
    pub facts: HandoffFacts,
    pub by: AgentId,
    pub at: String,
    pub acknowledged_by: Option<Vec<AgentId>>,
}

impl From<Handoff> for Record {
    fn from(it: Handoff) -> Self {
        Self {
            facts: (&it).into(),
            notes: it.notes,
            by: it.by,
            at: it.at.to_string(),
            acknowledged_by: listed(it.taken_by),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prepare {
    source_id: Text,
    objective: Text,
    state: Text,
    next_steps: Vec<String>,
    decisions: Option<Vec<String>>,
    open_questions: Option<Vec<String>>,
}

impl Prepare {
    fn notes(&self) -> HandoffNotes {
        HandoffNotes {
            objective: self.objective.0.clone(),
            state: self.state.0.clone(),
            next_steps: self.next_steps.clone(),
            decisions: self.decisions.clone(),
            open_questions: self.open_questions.clone(),
        }
    }
}

impl Operation for Prepare {
    const NAME: &str = "handoff_current_work";
    const ABOUT: &str = "Prepare a handoff, then call commit_handoff. source_id: a new name for it, the same on a retry. \
        state: what is done and verified. hcx adds the git facts.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = HandoffFacts;

    fn apply(&self, cx: &Context) -> Result<HandoffFacts, Abort> {
        let notes = self.notes();
        let earlier = cx.tx.handoff_from(&self.source_id.0)?;
        match &earlier {
            Some(same)
                if same.notes == notes && (same.revision.is_some() || same.by != cx.caller.id) =>
            {
                return Ok(same.into());
            }
            // Until a handoff is committed, its author may prepare it again with other words.
            // Nobody else may, and nobody may afterwards.
            Some(other) if other.revision.is_some() || other.by != cx.caller.id => {
                return Code::IdempotencyConflict.refuse(
                    format!(
                        "That source_id belongs to {}, which says something else.",
                        other.id
                    ),
                    "Use a new one.",
                );
            }
            _ => {}
        }
        let handoff = Handoff {
            id: earlier
                .as_ref()
                .map_or_else(|| cx.tx.next_handoff_id(), |it| Ok(it.id))?,
            source_id: self.source_id.0.clone(),
            revision: None,
            by: cx.caller.id.clone(),
            at: cx.now,
            notes,
            worktree: cx.need(ReadWorktree {})?,
            mission: authority::mission_around(cx, &cx.me()?)?
                .filter(Mission::is_open)
                .or(cx.tx.open_missions()?.pop())
                .map(|it| it.id),
            project: cx
                .need(FindOwnScope {})?
                .unwrap_or(cx.request.scope.clone()),
            taken_by: vec![],
        };
        cx.tx.save_handoff(&handoff)?;
        if earlier.is_none() {
            cx.log(
                Subject::default(),
                EventKind::HandoffPrepared,
                json!({ "text": handoff.id }),
            )?;
        }
        Ok((&handoff).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    handoff_id: HandoffId,
}

#[derive(Serialize, JsonSchema)]
pub struct Revision {
    handoff_id: HandoffId,
    revision: Option<u32>,
    workstream: String,
}

impl Revision {
    fn of(cx: &Context, handoff: &Handoff) -> Self {
        Self {
            handoff_id: handoff.id,
            revision: handoff.revision,
            workstream: cx.request.scope.0.clone(),
        }
    }
}

impl Operation for Commit {
    const NAME: &str = "commit_handoff";
    const ABOUT: &str = "Make a prepared handoff the latest revision. Safe to repeat.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Revision;

    fn apply(&self, cx: &Context) -> Result<Revision, Abort> {
        let mut handoff = cx.tx.handoff(self.handoff_id)?;
        if handoff.revision.is_none() {
            handoff.revision = Some(cx.tx.next_handoff_revision()?);
            cx.tx.save_handoff(&handoff)?;
            cx.log(
                Subject::default(),
                EventKind::HandoffCommitted,
                json!({ "text": handoff.id, "revision": handoff.revision }),
            )?;
        }
        Ok(Revision::of(cx, &handoff))
    }
}

fn committed(cx: &Context, revision: Option<u32>) -> Result<Handoff> {
    let found = cx
        .tx
        .handoffs(revision, 1)?
        .pop()
        .filter(|it| revision.is_none() || it.revision == revision);
    found.ok_or_else(|| {
        let which = revision
            .map(|number| format!(" at revision {number}"))
            .unwrap_or_default();
        Code::NotFound.error(
            format!("This workstream has no handoff{which}."),
            "select_handoff_workstream lists those that have one.",
        )
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Continue {
    revision: Option<u32>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Resumed {
    note: &'static str,
    #[serde(flatten)]
    handoff: Record,
    latest_revision: Option<u32>,
    /// Absent outside git.
    since: Option<Drift>,
    contracts: Option<Vec<Contract>>,
}

impl Operation for Continue {
    const NAME: &str = "continue_handoff";
    const ABOUT: &str =
        "Read the latest handoff, or a revision, and what has changed in the repository since.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Paged<Resumed>;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let handoff = committed(cx, self.revision)?;
        let resumed = Resumed {
            note: DATA_NOTE,
            latest_revision: committed(cx, None)?
                .revision
                .filter(|&latest| Some(latest) != handoff.revision),
            since: handoff
                .worktree
                .clone()
                .map(|then| cx.need(CompareWorktree { then }))
                .transpose()?
                .flatten(),
            contracts: listed(cx.tx.contracts(CONTRACTS_SHOWN)?),
            handoff: handoff.into(),
        };
        Ok(Paged::new(resumed, self.offset)?)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    revision: u32,
}

impl Operation for Acknowledge {
    const NAME: &str = "acknowledge_handoff";
    const ABOUT: &str = "Record that you have taken over a handoff's work.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Revision;

    fn apply(&self, cx: &Context) -> Result<Revision, Abort> {
        let mut handoff = committed(cx, Some(self.revision))?;
        if !handoff.taken_by.contains(&cx.caller.id) {
            handoff
                .taken_by
                .iter()
                .for_each(|other| cx.warn(format!("{other} has taken it too.")));
            handoff.taken_by.push(cx.caller.id.clone());
            cx.tx.save_handoff(&handoff)?;
            cx.log(
                Subject::default(),
                EventKind::HandoffAcknowledged,
                json!({ "text": handoff.id, "revision": self.revision }),
            )?;
        }
        Ok(Revision::of(cx, &handoff))
    }
}
