//! Asks the budget policies whether more may be spent, and tells a stopped agent what it can still do.

use super::accounts;
use crate::domain::{AccountChain, Agent, Code, Duty, Error, Mission, Result, Step, Task};
use crate::engine::Context;
use crate::features::gates;
use crate::features::tasks::authority;

/// Asks the budget policies whether an agent may be put to work on `task`.
pub fn ask_to_spend(
    cx: &Context,
    mission: &Mission,
    task: Option<&Task>,
    duty: Duty,
) -> Result<()> {
    let accounts = cx.tx.account_chain(mission.id, task.map(|task| task.id))?;
    let me = cx.me()?;
    let ruling = gates::rule(
        cx,
        &accounts::spending_request(&accounts, Step::Spawn, duty == Duty::Review, cx.now),
        &me,
        Some(mission),
        task,
    )?;
    let Some(mut denial) = ruling.denial else {
        return Ok(());
    };
    let own = cx.tx.account_chain(mission.id, me.task())?;
    if own.is_exhausted(cx.now) {
        denial = with_way_out(denial, &me, &own);
    } else if denial.code == Code::PolicyDenied && accounts.is_exhausted(cx.now) {
        denial.hint = "Raise it with task_set_budget first, or cancel the task.".into();
    }
    Err(denial)
}

/// A mission that was closed with its budget used up still stops its director, until the person
/// speaks again. Otherwise closing it would be a way around the limit.
pub fn require_no_lasting_stop(cx: &Context, me: &Agent) -> Result<()> {
    let stopped = authority::mission_around(cx, me)?.filter(|mission| mission.closed_exhausted);
    stopped.map_or(Ok(()), |mission| {
        ask_to_spend(cx, &mission, None, Duty::Work)
    })
}

/// Gives a budget's denial a hint that names the calls which the agent can still make.
pub fn with_way_out(denial: Error, me: &Agent, accounts: &AccountChain) -> Error {
    if denial.code != Code::PolicyDenied {
        return denial;
    }
    let hint = match accounts.task() {
        Some(task) if task.worker() == Some(&me.id) => {
            format!(
                "Call result_submit_candidate or task_block for {}, and end your turn.",
                task.id
            )
        }
        Some(_) => "End your turn.".into(),
        None if accounts.mission.is_open() => format!(
            "You may still wait, verify and commit. Only the user can add more, with `hcx mission budget {}`.",
            accounts.mission.id
        ),
        None => "Tell the user where the work stands, and end your turn.".into(),
    };
    Error { hint, ..denial }
}
