//! Treats the subscription's usage limit as a pause: a mission's clocks stand still until a model responds again.

use crate::domain::{AccountChain, MissionState, Reading, Result, Timestamp};
use crate::engine::Context;

/// Notes what a new reading shows. The caller must save `accounts`.
pub fn follow(cx: &Context, accounts: &mut AccountChain, reading: &Reading) -> Result<()> {
    if let Some(limit) = accounts.mission.usage_limit
        && let Some(answered) = reading
            .responses
            .iter()
            .filter_map(|response| response.at)
            .find(|&at| at > limit.since)
    {
        accounts.mission.usage_limit = None;
        set_clocks_stopped(cx, accounts, false, answered)?;
    }
    let Some(mut limit) = reading.usage_limit.filter(|_| accounts.mission.is_open()) else {
        return Ok(());
    };
    match accounts.mission.usage_limit {
        Some(earlier) => {
            limit.since = limit.since.max(earlier.since);
            limit.resets_at = limit.resets_at.max(earlier.resets_at);
        }
        None => set_clocks_stopped(cx, accounts, true, limit.since)?,
    }
    accounts.mission.usage_limit = Some(limit);
    Ok(())
}

fn set_clocks_stopped(
    cx: &Context,
    accounts: &mut AccountChain,
    stopped: bool,
    at: Timestamp,
) -> Result<()> {
    // The person's own pause has stopped the clocks already, and only they may start them again.
    if accounts.mission.state != MissionState::Active {
        return Ok(());
    }
    // The time comes from a transcript, which on a team's server was written by another machine's clock.
    let at = at.min(cx.now);
    for mut task in cx.tx.live_descendants(accounts.mission.id, None)? {
        task.account.set_paused(stopped, at);
        cx.tx.save_task(&task)?;
    }
    accounts
        .accounts_mut()
        .for_each(|account| account.set_paused(stopped, at));
    Ok(())
}
