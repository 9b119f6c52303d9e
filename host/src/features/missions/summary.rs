//! The few fields of a mission that every reply about it opens with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{BudgetPatch, Mission, MissionId, MissionState};
use crate::features::tasks::views::budget_if_any;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub mission_id: MissionId,
    pub state: MissionState,
    pub version: u32,
    pub hooks: bool,
    pub budget: Option<BudgetPatch>,
}

impl From<&Mission> for Summary {
    fn from(it: &Mission) -> Self {
        Self {
            mission_id: it.id,
            state: it.state,
            version: it.version,
            hooks: it.hooks,
            budget: budget_if_any(it.account.limit),
        }
    }
}
