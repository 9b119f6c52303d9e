//! The policies' recorded answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{ApprovalState, PolicyVerdict, Result};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::gates::pending_requests;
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
        let mut decisions = cx.tx.decisions(
            self.policy.as_deref(),
            self.with_allows == Some(true),
            self.after,
            cx.row_limit(self.limit),
        )?;
        for row in decisions
            .iter_mut()
            .filter(|row| row.verdict == PolicyVerdict::Ask && row.enforced)
        {
            let holder = row
                .task_id
                .map_or_else(|| row.caller.to_string(), |id| id.to_string());
            let mut requests = cx.tx.approvals_of(&holder, cx.now)?.into_iter();
            row.outcome = match requests.find(|it| it.asked_at.contains(&row.moment)) {
                Some(it)
                    if it.state == ApprovalState::Pending
                        && pending_requests::is_moot(cx, &it)? =>
                {
                    Some(ApprovalState::Withdrawn)
                }
                found => found.map(|it| it.state),
            };
        }
        Ok(Page {
            decisions,
            counted: cx.tx.counted_decisions()?,
        })
    }
}
