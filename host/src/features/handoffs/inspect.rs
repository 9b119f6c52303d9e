//! Handoffs as people look through them, and erase them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::notes::Record;
use crate::domain::{Code, Contract, EventKind, HandoffId, Result, Subject};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};

fn not_found<T>(what: String) -> Result<T, Abort> {
    Code::NotFound.refuse(
        format!("This project has no {what}."),
        "See `hcx handoff list`.",
    )
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub limit: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub handoffs: Vec<Record>,
    /// Those that were prepared and never committed.
    #[serde(default)]
    pub drafts: Vec<Record>,
    contracts: Vec<Contract>,
}

impl Operation for List {
    const NAME: &str = "handoff_list";
    const ABOUT: &str = "The latest handoffs and contracts.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Listing;

    fn apply(&self, cx: &Context) -> Result<Listing, Abort> {
        let limit = cx.row_limit(self.limit);
        let records = |handoffs: Vec<_>| handoffs.into_iter().map(Record::from).collect();
        Ok(Listing {
            handoffs: records(cx.tx.handoffs(None, limit)?),
            drafts: records(cx.tx.draft_handoffs(limit)?),
            contracts: cx.tx.contracts(limit)?,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub handoff_id: Option<HandoffId>,
}

impl Operation for Show {
    const NAME: &str = "handoff_show";
    const ABOUT: &str = "One handoff, or else the latest.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Record;

    fn apply(&self, cx: &Context) -> Result<Record, Abort> {
        let found = match self.handoff_id {
            Some(id) => cx.tx.find_handoff(id)?,
            None => cx.tx.handoffs(None, 1)?.pop(),
        };
        match (found, self.handoff_id) {
            (Some(handoff), _) => Ok(Record::from(handoff)),
            (None, Some(id)) => not_found(format!("handoff {id}")),
            (None, None) => not_found("committed handoff".into()),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forget {
    pub handoff_id: HandoffId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Forgotten {
    handoff_id: HandoffId,
}

impl Operation for Forget {
    const NAME: &str = "handoff_forget";
    const ABOUT: &str = "Erase a handoff.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("erase a handoff");
    type Reply = Forgotten;

    fn apply(&self, cx: &Context) -> Result<Forgotten, Abort> {
        let handoff_id = self.handoff_id;
        if handoff_id.0 == 0 || handoff_id >= cx.tx.next_handoff_id()? {
            return not_found(format!("handoff {handoff_id}"));
        }
        if cx.tx.find_handoff(handoff_id)?.is_some() {
            cx.tx.erase_handoff(handoff_id)?;
            cx.log(
                Subject::default(),
                EventKind::HandoffForgotten,
                json!({ "text": handoff_id }),
            )?;
        }
        for trace in cx.service.ledger.traces() {
            cx.warn(trace);
        }
        Ok(Forgotten { handoff_id })
    }

    fn after_commit(&self, call: &Call) -> Result<()> {
        call.service.finish_erasing(&call.request.scope)
    }
}
