//! Tool calls that ran while the ledger could not be written. The client keeps them aside and sends them with each
//! later hook, until they have been added.

use super::metering;
use crate::domain::{AccountChain, Agent, AgentId, Result};
use crate::engine::Context;
use crate::protocol::HookCall;
use crate::protocol::queries::Readings;

/// Returns each agent that has calls kept aside, with how many of them the ledger lacks. The
/// agent's record is updated in memory, so that once it is saved the same calls are not counted
/// again.
fn by_agent(cx: &Context, hook: &HookCall) -> Result<Vec<(Agent, u64)>> {
    let mut calls: Vec<_> = hook.uncounted.iter().collect();
    calls.sort_by_key(|call| (call.thread.local(), call.serial));
    let mut agents = Vec::new();
    for calls in calls.chunk_by(|a, b| a.thread == b.thread) {
        let mut agent = cx.tx.agent(&AgentId::Thread(
            cx.request.own_thread(calls[0].thread.clone()),
        ))?;
        let mut lacking = 0;
        for call in calls {
            if call.serial > agent.hook_state.counted_to {
                agent.hook_state.counted_to = call.serial;
                // The ledger may have counted the call, and only its answer was lost on the way
                // back.
                let was_counted = call
                    .fingerprint
                    .and_then(|it| agent.hook_state.note_call(it, false))
                    == Some(false);
                lacking += u64::from(!was_counted);
            }
        }
        agents.push((agent, lacking));
    }
    Ok(agents)
}

pub fn record(cx: &Context, hook: &HookCall) -> Result<()> {
    by_agent(cx, hook)?
        .into_iter()
        .try_for_each(|(mut agent, calls)| metering::charge(cx, &mut agent, None, calls, false))
}

/// Adds to `accounts`, in memory, all that the session has used and the ledger lacks, except the caller's own tokens.
pub fn add_to(
    cx: &Context,
    accounts: &mut AccountChain,
    hook: &HookCall,
    readings: &Readings,
) -> Result<()> {
    for (mut agent, calls) in by_agent(cx, hook)? {
        if agent.mission != Some(accounts.mission.id) {
            continue;
        }
        let reading = if agent.id != cx.caller.id {
            readings.of(&agent.id)
        } else {
            None
        };
        let mut theirs = cx.tx.account_chain(accounts.mission.id, agent.task())?;
        for charge in metering::compute_charges(cx, &mut theirs, &mut agent, reading, calls)? {
            let shared = accounts
                .tasks
                .iter_mut()
                .filter(|task| theirs.tasks.iter().any(|it| it.id == task.id));
            for account in shared
                .map(|task| &mut task.account)
                .chain([&mut accounts.mission.account])
            {
                account.recharge(charge.before, charge.spent);
            }
        }
    }
    Ok(())
}
