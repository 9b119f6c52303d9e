//! Lets a request go ahead without asking a team's server, when its last answer showed room under every limit.
//!
//! The server is still asked about the tool call that follows, and then hears what the response used.

use super::invocation::Invocation;
use super::records::Records;
use crate::config::Settings;
use crate::domain::{Measure, Spending, Usage};
use crate::os::clock;

/// After a long tool call, too much may have changed.
const FRESH_SECONDS: u64 = 30;

/// An answer serves for one request, so a thread that calls no tool is asked about each time.
pub fn take(hook: &Invocation, settings: &Settings, records: &mut Records) -> bool {
    let Some((room, given_at)) = records
        .own
        .room
        .and_then(|_| records.change(|record| record.room.take()))
    else {
        return false;
    };
    let Ok(unreported) = records
        .own
        .meter
        .as_ref()
        .map(|meter| hook.host().read_usage(meter))
        .transpose()
    else {
        return false;
    };
    let mut spent = Spending::default();
    for response in unreported.iter().flat_map(|reading| &reading.responses) {
        spent.add(
            settings
                .prices
                .spending(response.model.as_deref().unwrap_or_default(), response),
        );
    }
    let used = Usage {
        tokens: spent.tokens.counted(),
        cost_micro_usd: spent.cost(),
        wall_seconds: clock::now().seconds_since(given_at),
        ..Usage::default()
    };
    used.wall_seconds < FRESH_SECONDS
        && Measure::ALL
            .iter()
            .all(|&measure| room[measure].is_none_or(|left| used[measure] < left))
}
