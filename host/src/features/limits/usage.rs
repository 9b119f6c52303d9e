//! What a mission has spent, and on what.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Account, Charge, MissionId, Result, Spending};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::authority;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    pub mission_id: Option<MissionId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Breakdown {
    pub mission_id: MissionId,
    pub metered: bool,
    pub total: Share,
    /// What each task's own agents spent, without its children. The director's share is listed
    /// under the mission's id.
    pub by_task: Vec<Share>,
    pub by_role: Vec<Share>,
    pub by_model: Vec<Share>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub name: String,
    pub tokens: u64,
    pub cached_tokens: u64,
    pub tool_calls: u64,
    pub cost_usd: f64,
    /// Whether tokens with no known price are part of it.
    pub is_estimate: bool,
}

impl Share {
    fn of<'a>(name: String, charges: impl IntoIterator<Item = &'a Charge>) -> Self {
        let mut sum = Account::default();
        charges
            .into_iter()
            .for_each(|charge| sum.recharge(Spending::default(), charge.spent));
        let (cost_usd, is_estimate) = (
            sum.summed.cost_micro_usd as f64 / 1e6,
            sum.unpriced_tokens > 0,
        );
        Self {
            name,
            tokens: sum.summed.tokens,
            cached_tokens: sum.cached_tokens,
            tool_calls: sum.summed.tool_calls,
            is_estimate,
            cost_usd,
        }
    }
}

impl Operation for Usage {
    const NAME: &str = "usage";
    const ABOUT: &str = "A mission's spending by task, role and model.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Breakdown;

    fn apply(&self, cx: &Context) -> Result<Breakdown, Abort> {
        let mission = authority::mission_or_own(cx, self.mission_id)?;
        let charges = cx.tx.charges(mission.id)?;
        Ok(Breakdown {
            mission_id: mission.id,
            metered: mission.hooks,
            total: Share::of("total".into(), &charges),
            by_task: shares(
                &charges,
                |it| it.task,
                |task| task.map_or(mission.id.to_string(), |id| id.to_string()),
            ),
            by_role: shares(&charges, |it| it.role.clone(), |role| role),
            by_model: shares(&charges, |it| it.model.clone(), |model| model),
        })
    }
}

fn shares<K: Ord>(
    charges: &[Charge],
    key: impl Fn(&Charge) -> K,
    name: impl Fn(K) -> String,
) -> Vec<Share> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    charges
        .iter()
        .for_each(|charge| groups.entry(key(charge)).or_default().push(charge));
    groups
        .into_iter()
        .map(|(key, group)| Share::of(name(key), group))
        .collect()
}
