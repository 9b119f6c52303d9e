//! What an account has left, and the requests by which the budget policies are shown accounts.

use std::collections::BTreeSet;

use crate::domain::{
    Account, AccountChain, Balance, Limits, MissionId, Result, Step, Task, TaskId, Timestamp,
    Usage, text,
};
use crate::engine::Context;
use crate::features::gates;
use crate::policy::Request;
use crate::policy::v1::budget_gate;

pub fn budget_request(
    step: Step,
    requested: Limits,
    accounts: Vec<budget_gate::Account>,
    winds_up: bool,
) -> Request {
    Request::Budget(budget_gate::Request {
        step: step.to_string(),
        requested: amounts(requested),
        accounts,
        winds_up,
    })
}

/// An account in the form that a budget policy reads.
pub fn shown(
    owner: String,
    limit: Limits,
    used: Usage,
    reserved: Option<Usage>,
) -> budget_gate::Account {
    let reserved = amounts(reserved.map(Usage::known).unwrap_or_default());
    budget_gate::Account {
        owner,
        limit: amounts(limit),
        used: amounts(used.known()),
        reserved,
    }
}

fn amounts(amounts: Limits) -> budget_gate::Amounts {
    let Limits {
        tokens,
        cost_micro_usd,
        wall_seconds,
        tool_calls,
        children,
    } = amounts;
    budget_gate::Amounts {
        tokens,
        cost_micro_usd,
        wall_seconds,
        tool_calls,
        children,
    }
}

/// The balance of `task`, or of the mission itself if `task` is None.
pub fn balance(
    cx: &Context,
    mission: MissionId,
    task: Option<TaskId>,
    account: &Account,
) -> Result<Balance> {
    let reserved = cx.tx.subtree(mission, task)?.reserved();
    Ok(Balance {
        limit: account.limit,
        used: account.used(cx.now),
        reserved,
    })
}

/// Asks the budget policies whether `requested` may be set aside for `task`, out of the accounts in
/// `payers`.
pub fn ask_to_reserve(
    cx: &Context,
    step: Step,
    requested: Limits,
    payers: &AccountChain,
    task: &Task,
) -> Result<()> {
    let mut accounts = Vec::new();
    for (id, account) in payers.accounts() {
        let is_limited = account.limit != Limits::default();
        let balance = is_limited
            .then(|| balance(cx, task.mission, id, account))
            .transpose()?;
        let owner = id.map_or(task.mission.to_string(), |id| id.to_string());
        accounts.push(shown(
            owner,
            account.limit,
            account.used(cx.now),
            balance.map(|it| it.reserved),
        ));
    }
    gates::ask(
        cx,
        budget_request(step, requested, accounts, false),
        Some(&payers.mission),
        Some(task),
    )
}

/// The person's ceiling, with what the caller's Codex session has used of it in all its missions.
pub fn ceiling(cx: &Context) -> Result<Balance> {
    let me = cx.me()?;
    let missions = me
        .session()
        .map(|session| cx.tx.missions_of_session(session))
        .transpose()?;
    let used = missions.iter().flatten().fold(me.handed_over, |sum, it| {
        sum.plus(it.used_by_session(cx.now))
    });
    Ok(Balance {
        limit: cx.settings.ceiling,
        used,
        reserved: Usage::default(),
    })
}

/// Warns if `limit` includes a cost, and a model that `role` or a role below it would run on has no
/// price.
pub fn warn_if_unpriced(cx: &Context, limit: Limits, role: &str) {
    let mut roles = BTreeSet::new();
    let mut unvisited = vec![role];
    while let Some((name, role)) = unvisited
        .pop()
        .and_then(|name| cx.settings.roles.get_key_value(name))
    {
        if roles.insert(name) {
            unvisited.extend(role.may_spawn.iter().map(String::as_str));
        }
    }
    let models = roles
        .into_iter()
        .filter_map(|name| Some(cx.settings.roles.get(name)?.model()));
    let unpriced: BTreeSet<_> = models
        .filter(|model| cx.settings.prices.of(model).is_none())
        .collect();
    if limit.cost_micro_usd.is_some() && !unpriced.is_empty() {
        let models = text::join(unpriced);
        let advice = if cx.is_operator() {
            ""
        } else {
            " Tell the user."
        };
        cx.warn(format!(
            "cost_usd is an estimate: hcx's settings have no [prices] for {models}.{advice}"
        ));
    }
}

/// Warns a person who has just set a limit that is reached already, which is most often a slip of the keyboard.
pub fn warn_if_spent(cx: &Context, account: &Account) {
    if let Some(measure) = account.spent_measure(cx.now).filter(|_| cx.is_operator()) {
        cx.warn(format!(
            "The limit on {measure} is no more than what has been used, so the work stops."
        ));
    }
}

/// The request for a step that only spends. It sets nothing aside, so reservations are left out.
pub fn spending_request(
    chain: &AccountChain,
    step: Step,
    winds_up: bool,
    now: Timestamp,
) -> Request {
    let accounts = chain.accounts().map(|(task, account)| {
        let owner = task.map_or(chain.mission.id.to_string(), |id| id.to_string());
        shown(owner, account.limit, account.used(now), None)
    });
    budget_request(step, Limits::default(), accounts.collect(), winds_up)
}
