//! How far a thread is from its nearest limit, which lets a team's client leave out the question before its next request.

use super::thread::Thread;
use crate::domain::{Account, Limits, Measure, Tally};
use crate::engine::Context;

/// From this share of a limit on, every request is asked about. The rest is the margin for what other threads spend meanwhile.
const NEAR: f64 = 0.8;

/// What is left until the thread is near a limit. None if it is.
pub fn of(cx: &Context, thread: &Thread) -> Option<Limits> {
    let (chain, tallies) = (&thread.accounts.chain, &thread.accounts.tallies);
    let is_near_quota = tallies.iter().any(|tallies| {
        let account = thread
            .me
            .meter
            .as_ref()
            .and_then(|meter| meter.cursor.account.as_ref());
        let mut windows = tallies
            .quota
            .drawn_on(account, thread.me.seen.model.as_ref(), cx.now)
            .into_iter();
        windows.any(|window| {
            cx.settings
                .session_limits
                .quota
                .get(&window.length)
                .is_some_and(|&limit| window.used_percent >= NEAR * f64::from(limit))
        })
    });
    let left = |account: &Account| {
        let used = account.used(cx.now);
        Limits::from_fn(|measure| {
            account.limit[measure]
                .filter(|_| measure != Measure::Children)
                .map(|limit| ((limit as f64 * NEAR) as u64).saturating_sub(used[measure]))
        })
    };
    let of_chain = chain
        .iter()
        .flat_map(|chain| chain.accounts())
        .map(|(_, account)| left(account));
    let of_tallies = tallies
        .iter()
        .flat_map(|it| &it.periods)
        .filter(|tally| !tally.limit().is_unlimited())
        .map(Tally::in_force);
    let room = of_chain
        .chain(of_tallies.map(|account| left(&account)))
        .fold(Limits::default(), Limits::lower);
    // The call that is being judged has not been counted yet.
    (!is_near_quota
        && Measure::ALL
            .iter()
            .all(|&measure| room[measure].is_none_or(|left| left > 1)))
    .then_some(room)
}
