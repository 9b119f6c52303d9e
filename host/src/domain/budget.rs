//! Budget arithmetic. Whether an amount is acceptable is for the budget policy to say.

use serde::{Deserialize, Serialize};

use super::amounts::{Limits, Measure, Usage};
use super::{Spending, Timestamp};

/// The limits of a task or mission, and what its whole subtree has used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub limit: Limits,
    /// All but wall time, which is read off the clock.
    pub summed: Usage,
    pub cached_tokens: u64,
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

    /// As `used`, with the cost left out when part of it is unknown.
    pub fn known_use(&self, now: Timestamp) -> Limits {
        let used = self.used(now).known();
        Limits {
            cost_micro_usd: used.cost_micro_usd.filter(|_| self.unpriced_tokens == 0),
            ..used
        }
    }

    pub fn is_exhausted(&self, now: Timestamp) -> bool {
        let used = self.used(now);
        let reached = |measure| self.limit[measure].is_some_and(|limit| used[measure] >= limit);
        Measure::ALL
            .into_iter()
            .filter(|&measure| measure != Measure::Children)
            .any(reached)
    }

    /// Swaps one agent's earlier total for its new one.
    pub fn recharge(&mut self, before: Spending, after: Spending) {
        let swap = |total: &mut u64, part: fn(Spending) -> u64| {
            *total = total
                .saturating_sub(part(before))
                .saturating_add(part(after));
        };
        swap(&mut self.summed.tokens, |spent| spent.tokens.counted());
        swap(&mut self.cached_tokens, |spent| spent.tokens.cached_input);
        swap(&mut self.summed.tool_calls, |spent| spent.tool_calls);
        swap(&mut self.summed.cost_micro_usd, |spent| {
            spent.cost_micro_usd.unwrap_or(0)
        });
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

    /// What a live task keeps from its parent. With no limit of its own, that is what its children keep.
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

    /// What the parent must newly find for this account to have `limit`.
    pub fn needs_for(&self, limit: Limits) -> Limits {
        let (before, after) = (self.held(), Self { limit, ..*self }.held());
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
