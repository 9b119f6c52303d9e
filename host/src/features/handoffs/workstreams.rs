//! A workstream is a scope that a repository can be bound to, with its own memory, handoffs and missions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::text::clip;
use crate::domain::{Code, Result, Scope, Text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::protocol::ClientEffect;
use crate::protocol::queries::FindOwnScope;

const MAX_LISTED: usize = 20;
const MAX_OBJECTIVE_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Select {
    query: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub struct Choices {
    current: String,
    candidates: Vec<Workstream>,
}

#[derive(Serialize, JsonSchema)]
struct Workstream {
    workstream: String,
    revision: Option<u32>,
    at: String,
    objective: String,
}

impl Operation for Select {
    const NAME: &str = "select_handoff_workstream";
    const ABOUT: &str = "List this repository's workstreams that have a handoff, or any whose name holds query. It chooses none.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Choices;

    fn apply(&self, cx: &Context) -> Result<Choices, Abort> {
        let current = &cx.request.scope;
        let own = cx.need(FindOwnScope {})?;
        let mut found = cx.tx.workstreams()?;
        found.retain(|(scope, last)| match &self.query {
            Some(query) => scope.0.to_lowercase().contains(&query.0.to_lowercase()),
            None => {
                scope == current
                    || own
                        .as_ref()
                        .is_some_and(|own| own == scope || *own == last.project)
            }
        });
        found.retain(|(scope, _)| cx.request.confinement().is_none_or(|only| only == scope));
        found.sort_by_key(|(_, last)| std::cmp::Reverse(last.at));
        if found.len() > 1 {
            cx.warn("There are several. Ask the user which one, then call bind_workstream.");
        }
        let candidates = found
            .into_iter()
            .take(MAX_LISTED)
            .map(|(scope, last)| Workstream {
                workstream: scope.0,
                revision: last.revision,
                at: last.at.to_string(),
                objective: clip(&last.notes.objective, MAX_OBJECTIVE_BYTES),
            });
        Ok(Choices {
            current: current.0.clone(),
            candidates: candidates.collect(),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bind {
    workstream: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Bound {
    workstream: String,
}

impl Operation for Bind {
    const NAME: &str = "bind_workstream";
    const ABOUT: &str = "Switch this repository's memory, handoffs and missions to the workstream that the user chose.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Bound;

    fn apply(&self, cx: &Context) -> Result<Bound, Abort> {
        let scope = Scope::named(&self.workstream)?;
        if scope != cx.request.scope {
            require_no_open_mission(cx)?;
        }
        require_reach(cx, &scope)?;
        cx.afterwards(ClientEffect::Rebind {
            scope: Some(scope.clone()),
        });
        Ok(Bound {
            workstream: scope.0,
        })
    }
}

/// `hcx scope bind` and `unbind`, which no toolset switches off.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetBinding {
    pub scope: Option<String>,
}

impl Operation for SetBinding {
    const NAME: &str = "scope_bind";
    const ABOUT: &str = "Bind the caller's repository, or with no scope unbind it.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = serde_json::Map<String, serde_json::Value>;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        require_no_open_mission(cx)?;
        let scope = self.scope.as_deref().map(Scope::named).transpose()?;
        scope
            .iter()
            .try_for_each(|scope| require_reach(cx, scope))?;
        cx.afterwards(ClientEffect::Rebind { scope });
        Ok(Self::Reply::new())
    }
}

fn require_reach(cx: &Context, workstream: &Scope) -> Result<()> {
    cx.request
        .token
        .as_ref()
        .map_or(Ok(()), |token| token.require_reach(workstream))
}

/// Refuses a new binding while a mission is open. A binding holds for every session in the
/// repository, so that mission's agents would no longer find it.
fn require_no_open_mission(cx: &Context) -> Result<()> {
    let Some(open) = cx.tx.open_missions()?.pop() else {
        return Ok(());
    };
    Code::InvalidState.refuse(
        format!("Mission {} is open here.", open.id),
        "Finish or cancel it first.",
    )
}
