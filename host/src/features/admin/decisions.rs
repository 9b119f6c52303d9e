//! The policies' recorded answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::Result;
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

pub use crate::store::{Counted, DecisionRow};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decisions {
    pub policy: Option<String>,
    pub with_allows: Option<bool>,
    /// The page starts after the decision with this id. Without it, the page holds the newest.
    pub after: Option<i64>,
    pub limit: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Page {
    pub decisions: Vec<DecisionRow>,
    pub counted: Vec<Counted>,
}

impl Operation for Decisions {
    const NAME: &str = "policy_log";
    const ABOUT: &str = "A page of decisions, oldest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Page;

    fn apply(&self, cx: &Context) -> Result<Page, Abort> {
        let decisions = cx.tx.decisions(
            self.policy.as_deref(),
            self.with_allows == Some(true),
            self.after,
            cx.row_limit(self.limit),
        )?;
        Ok(Page {
            decisions,
            counted: cx.tx.counted_decisions()?,
        })
    }
}
