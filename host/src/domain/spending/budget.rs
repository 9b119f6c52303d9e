//! Budget arithmetic. Whether an amount is acceptable is for the budget policy to say.

use serde::{Deserialize, Serialize};

use super::amounts::{Limits, Measure, Usage};
use crate::domain::{Spending, Timestamp};

/// The limits of a task or mission, and what its whole subtree has used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub limit: Limits,
    /// What has been used of every measure but wall time, which is worked out from the clock.
    pub summed: Usage,
    pub cached_tokens: u64,
    /// The tokens whose cost is a guess, or is not known at all.
    pub unpriced_tokens: u64,
    pub paused_at: Option<Timestamp>,
    pub paused_seconds: u64,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Account {
    pub fn used(&self, now: Timestamp) -> Usage {
        let end = self.paused_at.or(self.ended_at).unwrap_or(now);
        let elapsed = self.started_at.map_or(0, |start| end.seconds_since(start));
        Usage {
            wall_seconds: elapsed.saturating_sub(self.paused_seconds),
            ..self.summed
        }
    }

    /// Stops or restarts its clock.
    pub fn set_paused(&mut self, paused: bool, now: Timestamp) {
        if let Some(since) = self.paused_at.take() {
            self.paused_seconds += now.seconds_since(since);
        }
        self.paused_at = (paused && self.started_at.is_some()).then_some(now);
    }

    /// As `used`, with the cost left out where no token has been priced.
    pub fn known_use(&self, now: Timestamp) -> Limits {
        let used = self.used(now).known();
        Limits {
            cost_micro_usd: used
                .cost_micro_usd
                .filter(|&cost| cost > 0 || self.unpriced_tokens == 0),
            ..used
        }
    }

    pub fn is_exhausted(&self, now: Timestamp) -> bool {
        self.spent_measure(now).is_some()
    }

    /// The first measure whose limit stops the work. Having all of its children stops nothing.
    pub fn spent_measure(&self, now: Timestamp) -> Option<Measure> {
        let used = self.used(now);
        let is_reached =
            |measure: Measure| self.limit[measure].is_some_and(|limit| used[measure] >= limit);
        Measure::ALL
            .into_iter()
            .find(|&measure| measure != Measure::Children && is_reached(measure))
    }

    /// Replaces one agent's earlier spending with its new total.
    pub fn recharge(&mut self, before: Spending, after: Spending) {
        let swap = |total: &mut u64, part: fn(Spending) -> u64| {
            *total = total
                .saturating_sub(part(before))
                .saturating_add(part(after));
        };
        swap(&mut self.summed.tokens, |spent| spent.tokens.counted());
        swap(&mut self.cached_tokens, |spent| spent.tokens.cached_input);
        swap(&mut self.summed.tool_calls, |spent| spent.tool_calls);
        swap(&mut self.summed.cost_micro_usd, Spending::cost);
        swap(&mut self.unpriced_tokens, Spending::unpriced_tokens);
    }
}

/// An account at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Balance {
    pub limit: Limits,
    pub used: Usage,
    pub reserved: Usage,
}

impl Balance {
    pub fn remaining(&self) -> Limits {
        Limits::from_fn(|m| {
            Some(
                self.limit[m]?
                    .saturating_sub(self.used[m])
                    .saturating_sub(self.reserved[m]),
            )
        })
    }

    /// How much of its parent's budget a live task holds: what is left of its own limit, or what
    /// its children hold if that is more.
    pub fn held(&self) -> Usage {
        let unspent = |measure| {
            self.limit[measure]
                .unwrap_or(0)
                .saturating_sub(self.used[measure])
        };
        Usage {
            wall_seconds: 0,
            ..Usage::from_fn(|measure| unspent(measure).max(self.reserved[measure]))
        }
    }

    /// How much more the parent must set aside for this account to have `limit`.
    pub fn needs_for(&self, limit: Limits) -> Limits {
        let before = self.held();
        let after = Self { limit, ..*self }.held();
        let longer = limit
            .wall_seconds
            .filter(|&new| self.limit.wall_seconds.is_none_or(|old| new > old));
        Limits {
            wall_seconds: longer.map(|seconds| seconds.saturating_sub(self.used.wall_seconds)),
            ..Limits::from_fn(|measure| {
                after[measure]
                    .checked_sub(before[measure])
                    .filter(|&more| more > 0)
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::BudgetPatch;

    fn limit(tokens: Option<u64>) -> Limits {
        Limits {
            tokens,
            ..Limits::default()
        }
    }

    fn balance(limit_tokens: Option<u64>, used: u64, reserved: u64) -> Balance {
        let usage = |tokens| Usage {
            tokens,
            ..Usage::default()
        };
        Balance {
            limit: limit(limit_tokens),
            used: usage(used),
            reserved: usage(reserved),
        }
    }

    #[test]
    fn what_remains_and_what_is_held_from_the_parent() {
        for (limit, used, reserved, remaining, held) in [
            (Some(100), 0, 0, Some(100), 100),
            (Some(100), 30, 50, Some(20), 70),
            (Some(100), 100, 0, Some(0), 0),
            // Its children still hold their share after it has overspent.
            (Some(100), 130, 50, Some(0), 50),
            (None, 30, 50, None, 50),
        ] {
            let it = balance(limit, used, reserved);
            assert_eq!(
                (it.remaining().tokens, it.held().tokens),
                (remaining, held),
                "{it:?}"
            );
        }
    }

    #[test]
    fn a_new_limit_needs_only_what_is_not_held_already() {
        for (old, used, reserved, new, needed) in [
            (Some(100), 30, 0, Some(150), Some(50)),
            (Some(100), 30, 0, Some(100), None),
            (Some(100), 30, 0, Some(60), None),
            (Some(100), 130, 0, Some(150), Some(20)),
            (None, 30, 50, Some(100), Some(20)),
            (Some(100), 30, 0, None, None),
        ] {
            let it = balance(old, used, reserved);
            assert_eq!(it.needs_for(limit(new)).tokens, needed, "{it:?} to {new:?}");
        }
    }

    #[test]
    fn an_account_is_exhausted_at_any_limit_but_that_on_children() {
        for measure in Measure::ALL {
            for (used, is_reached) in [(9, false), (10, true)] {
                let mut account = Account {
                    started_at: Some(Timestamp(0)),
                    ..Account::default()
                };
                account.limit[measure] = Some(10);
                account.summed[measure] = used;
                let expected = is_reached && measure != Measure::Children;
                assert_eq!(
                    account.is_exhausted(Timestamp(used as i64 * 1000)),
                    expected,
                    "{used} {measure}"
                );
            }
        }
    }

    #[test]
    fn wall_time_stands_still_during_a_pause() {
        let mut account = Account {
            started_at: Some(Timestamp(0)),
            ..Account::default()
        };
        for (second, pauses, used) in [
            (10, Some(true), 10),
            (50, None, 10),
            (60, Some(false), 10),
            (75, None, 25),
        ] {
            let now = Timestamp(second * 1000);
            if let Some(paused) = pauses {
                account.set_paused(paused, now);
            }
            assert_eq!(account.used(now).wall_seconds, used, "at {second} s");
        }
    }

    #[test]
    fn a_written_budget_sets_keeps_or_clears_each_limit() {
        let before = Limits {
            cost_micro_usd: Some(7),
            ..limit(Some(100))
        };
        for (written, expected) in [
            (json!({}), Some((Some(100), Some(7)))),
            (json!({ "tokens": 0 }), Some((Some(0), Some(7)))),
            (
                json!({ "tokens": null, "cost_usd": 0.25 }),
                Some((None, Some(250_000))),
            ),
            (
                json!({ "tokens": 1e15 }),
                Some((Some(10u64.pow(15)), Some(7))),
            ),
            (
                json!({ "tokens": "1.1M", "cost_usd": "$2.50" }),
                Some((Some(1_100_000), Some(2_500_000))),
            ),
            (json!({ "tokens": " 500k" }), Some((Some(500_000), Some(7)))),
            (
                json!({ "tokens": "2_000_000" }),
                Some((Some(2_000_000), Some(7))),
            ),
            (json!({ "tokens": "2MM" }), None),
            (json!({ "tokens": "inf" }), None),
            (json!({ "tokens": 2e15 }), None),
            (json!({ "tokens": 1.5 }), None),
            (json!({ "cost_usd": -1 }), None),
        ] {
            let after = BudgetPatch::deserialize(&written)
                .ok()
                .map(|patch| patch.applied_to(before));
            assert_eq!(
                after.map(|it| (it.tokens, it.cost_micro_usd)),
                expected,
                "{written}"
            );
        }
    }
}
