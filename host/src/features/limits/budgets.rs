//! Changing a task's budget, and reading any account.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{accounts, metering};
use crate::domain::{
    Account, BudgetPatch, Code, EventKind, Limits, Mission, MissionId, Result, State, Step, TaskId,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::authority;
use crate::features::tasks::views::TaskState;

/// More children than this would not fit in a reply. `mission_get` pages through all of them.
const MAX_CHILDREN: usize = 64;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetBudget {
    pub task_id: TaskId,
    pub budget: BudgetPatch,
}

impl Operation for SetBudget {
    const NAME: &str = "task_set_budget";
    const ABOUT: &str =
        "Change the limits of a task below you; null clears one. Wake its agent afterwards.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        authority::require_supervisor(cx, &mission, &task, "re-budget")?;
        task.require_live()?;
        let limit = self.budget.applied_to(task.account.limit);
        if limit != task.account.limit {
            cx.require_version(task.id, task.version)?;
            let needed =
                accounts::balance(cx, mission.id, Some(task.id), &task.account)?.needs_for(limit);
            accounts::ask_to_reserve(
                cx,
                Step::SetBudget,
                needed,
                &cx.tx.account_chain(mission.id, task.parent)?,
                &task,
            )?;
            task.account.limit = limit;
            task.version += 1;
            cx.tx.save_task(&task)?;
            if cx.is_operator() {
                cx.tx.touch_mission(&Mission {
                    task_budget_by_operator: true,
                    ..mission
                })?;
            }
            cx.log(
                &task,
                EventKind::BudgetSet,
                json!({ "budget": BudgetPatch::from(limit) }),
            )?;
        }
        accounts::warn_if_spent(cx, &task.account);
        accounts::warn_if_unpriced(cx, self.budget.limits(), &task.role);
        Ok((&task).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    mission_id: Option<MissionId>,
    task_id: Option<TaskId>,
    usage: Option<BudgetPatch>,
}

#[derive(Serialize, JsonSchema)]
pub struct Statement {
    mission_id: MissionId,
    task_id: Option<TaskId>,
    limit: BudgetPatch,
    reserved: BudgetPatch,
    /// `cost_usd` is left out if some of the tokens have no price.
    used: BudgetPatch,
    remaining: BudgetPatch,
    cached_tokens: u64,
    metered: bool,
    children: Vec<ChildAccount>,
    more_children: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct ChildAccount {
    task_id: TaskId,
    state: State,
    limit: BudgetPatch,
    used: BudgetPatch,
}

impl Operation for Report {
    const NAME: &str = "budget_report";
    const ABOUT: &str = "Read a budget. usage: your own running total, needed only with hooks off.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Statement;

    fn kind(&self) -> OperationKind {
        if self.usage.is_some() {
            Self::KIND
        } else {
            OperationKind::Read
        }
    }

    fn apply(&self, cx: &Context) -> Result<Statement, Abort> {
        let me = cx.me()?;
        let id = match (self.task_id, self.mission_id) {
            (None, None) => me.task(),
            (named, _) => named,
        };
        let named = id
            .map(|id| cx.tx.task(id))
            .transpose()?
            .map(|task| task.mission);
        let mission = authority::mission_or_own(cx, named.or(self.mission_id))?;
        if (me.meter.is_none() || cx.caller.hooked == Some(false) && !me.is_child_thread())
            && let Some(usage) = self.usage.as_ref()
        {
            self.record(cx, mission.id, usage.limits())?;
        }
        let accounts = cx.tx.account_chain(mission.id, id)?;
        let account: &Account = accounts
            .task()
            .map_or(&accounts.mission.account, |task| &task.account);
        let balance = accounts::balance(cx, mission.id, id, account)?;
        let mut children = cx.tx.children(mission.id, id)?;
        let more_children = children
            .len()
            .checked_sub(MAX_CHILDREN)
            .filter(|&more| more > 0);
        children.sort_by_key(|child| !child.state().is_live());
        let children = children
            .iter()
            .take(MAX_CHILDREN)
            .map(|child| ChildAccount {
                task_id: child.id,
                state: child.state(),
                limit: child.account.limit.into(),
                used: child.account.known_use(cx.now).into(),
            });
        Ok(Statement {
            mission_id: mission.id,
            task_id: id,
            limit: balance.limit.into(),
            reserved: Limits {
                wall_seconds: None,
                ..balance.reserved.known()
            }
            .into(),
            used: account.known_use(cx.now).into(),
            remaining: balance.remaining().into(),
            cached_tokens: account.cached_tokens,
            metered: mission.hooks,
            children: children.collect(),
            more_children,
        })
    }
}

impl Report {
    /// Records usage that the caller reports itself. It is charged to the task that the caller
    /// worked on, or to the mission if the caller is its director.
    fn record(&self, cx: &Context, mission: MissionId, usage: Limits) -> Result<()> {
        let me = cx.me()?;
        let produced = self
            .task_id
            .map(|id| cx.tx.task(id))
            .transpose()?
            .filter(|task| task.progress.producers.contains(&me.id));
        let task = match produced {
            Some(task) => Some(task.id),
            None if me.mission == Some(mission) => me.task(),
            None => None,
        };
        let mut accounts = cx.tx.account_chain(mission, task)?;
        if task.is_none() && accounts.mission.director != me.id {
            return Code::Forbidden.refuse(
                format!("You have no part in {mission}."),
                "Claim a task first, or leave usage out.",
            );
        }
        match accounts.task() {
            Some(task) => cx.require_version(task.id, task.version)?,
            None => cx.require_version(mission, accounts.mission.version)?,
        }
        // A reported total does not say which models it came from, so it is all kept in one row.
        let mut raised = false;
        let charge = metering::recharge(cx, &mut accounts, &me, "self-reported", |spent| {
            raised = spent.raised_to(usage) != spent;
            spent.raised_to(usage)
        })?;
        if raised {
            cx.tx.save_charge(mission, &charge, cx.now)?;
            cx.tx.save_accounts(&accounts)?;
            cx.log(
                crate::domain::Subject {
                    mission: Some(mission),
                    task,
                },
                EventKind::UsageReported,
                json!({ "usage": BudgetPatch::from(usage) }),
            )?;
        }
        Ok(())
    }
}
