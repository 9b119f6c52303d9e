//! The operator's operations on missions: listing them, changing their budgets and pausing them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    AgentId, BudgetPatch, EventKind, HaltAction, Mission, MissionId, MissionState, Result, State,
    Timestamp,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::limits::{accounts, holds};
use crate::features::tasks::authority;
use crate::store::Tx;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MissionRow {
    pub mission_id: MissionId,
    pub state: MissionState,
    pub version: u32,
    pub objective: String,
    pub director: AgentId,
    pub hooks: bool,
    pub counts: BTreeMap<State, u32>,
    pub limit: BudgetPatch,
    pub used: BudgetPatch,
    /// True if its director has ended its turn or been interrupted, and so hears of nothing until it is resumed.
    pub needs_resume: Option<bool>,
    /// Present while it waits for the subscription's usage limit to lift.
    pub usage_limit: Option<UsageLimitRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UsageLimitRow {
    pub since: String,
    pub resets_at: Option<String>,
}

impl MissionRow {
    pub(super) fn of(cx: &Context, mission: &Mission) -> Result<Self> {
        let is_interrupted = holds::of(cx, &mission.director)?.is_some_and(|hold| {
            hold.action == HaltAction::Interrupt
                && mission.active_at.is_none_or(|at| at <= hold.seen_at)
        });
        Ok(Self {
            needs_resume: (mission.is_open()
                && mission.director.thread().is_some()
                && (mission.is_director_idle || is_interrupted))
                .then_some(true),
            usage_limit: mission.usage_limit.filter(|_| mission.is_open()).map(|it| {
                UsageLimitRow {
                    since: it.since.to_string(),
                    resets_at: it.resets_at.map(|at| at.to_string()),
                }
            }),
            mission_id: mission.id,
            state: mission.state,
            version: mission.version,
            objective: mission.objective.clone(),
            director: mission.director.clone(),
            hooks: mission.hooks,
            counts: cx.tx.count_by_state(mission.id)?,
            limit: mission.account.limit.into(),
            used: mission.account.known_use(cx.now).into(),
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub limit: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Missions {
    pub missions: Vec<MissionRow>,
}

impl Operation for List {
    const NAME: &str = "mission_list";
    const ABOUT: &str = "The latest missions, newest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Missions;

    fn apply(&self, cx: &Context) -> Result<Missions, Abort> {
        let missions = cx.tx.latest_missions(cx.row_limit(self.limit))?;
        Ok(Missions {
            missions: missions
                .iter()
                .map(|mission| MissionRow::of(cx, mission))
                .collect::<Result<_>>()?,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetBudget {
    pub mission_id: Option<MissionId>,
    pub budget: BudgetPatch,
}

impl Operation for SetBudget {
    const NAME: &str = "mission_set_budget";
    const ABOUT: &str = "Change a mission's limits, past the ceiling too.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::OperatorWrites("change a mission's budget");
    type Reply = MissionRow;

    fn kind(&self) -> OperationKind {
        if self.budget.is_empty() {
            OperationKind::Read
        } else {
            Self::KIND
        }
    }

    fn apply(&self, cx: &Context) -> Result<MissionRow, Abort> {
        let mut mission = authority::mission_or_own(cx, self.mission_id)?;
        if !self.budget.is_empty() {
            mission.require_open()?;
            cx.require_version(mission.id, mission.version)?;
            mission.account.limit = self.budget.applied_to(mission.account.limit);
            mission.version += 1;
            mission.budget_by_operator = true;
            cx.tx.save_mission(&mission)?;
            cx.log(
                mission.id,
                EventKind::BudgetSet,
                json!({ "budget": BudgetPatch::from(mission.account.limit) }),
            )?;
            accounts::warn_if_spent(cx, &mission.account);
            accounts::warn_if_unpriced(cx, self.budget.limits(), Mission::DIRECTOR_ROLE);
        }
        Ok(MissionRow::of(cx, &mission)?)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPaused {
    pub mission_id: Option<MissionId>,
    pub paused: bool,
}

impl Operation for SetPaused {
    const NAME: &str = "mission_set_paused";
    const ABOUT: &str = "Pause or resume a mission, and its clocks.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("pause or resume a mission");
    type Reply = MissionRow;

    fn apply(&self, cx: &Context) -> Result<MissionRow, Abort> {
        let mut mission = authority::mission_or_own(cx, self.mission_id)?;
        mission.require_open()?;
        let (state, kind) = if self.paused {
            (MissionState::Paused, EventKind::MissionPaused)
        } else {
            (MissionState::Active, EventKind::MissionResumed)
        };
        if mission.state != state {
            cx.require_version(mission.id, mission.version)?;
            for mut task in cx.tx.live_descendants(mission.id, None)? {
                task.account.set_paused(self.paused, cx.now);
                task.renew(cx.now);
                cx.tx.save_task(&task)?;
            }
            mission.account.set_paused(self.paused, cx.now);
            mission.state = state;
            mission.usage_limit = None;
            mission.version += 1;
            cx.tx.save_mission(&mission)?;
            cx.log(mission.id, kind, json!({}))?;
        }
        Ok(MissionRow::of(cx, &mission)?)
    }
}

/// Tells a machine which missions' snapshots it must keep.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InUse {
    #[schemars(with = "i64")]
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MissionIds {
    pub in_use: Vec<MissionId>,
    pub ended: Vec<MissionId>,
}

impl InUse {
    pub fn find(&self, tx: &Tx) -> Result<MissionIds> {
        let all = tx.latest_missions(u32::MAX)?;
        let ids = |in_use| {
            all.iter()
                .filter(|it| it.account.ended_at.is_none_or(|end| end >= self.since) == in_use)
                .map(|it| it.id)
                .collect()
        };
        Ok(MissionIds {
            in_use: ids(true),
            ended: ids(false),
        })
    }
}

impl Operation for InUse {
    const NAME: &str = "missions_in_use";
    const ABOUT: &str =
        "The missions that are open, or that ended at or after this time, and the others.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = MissionIds;

    fn apply(&self, cx: &Context) -> Result<MissionIds, Abort> {
        Ok(self.find(cx.tx)?)
    }
}
