//! Budget arithmetic. Whether an amount is acceptable is for the budget policy to say.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{Spending, Task, TaskId, Timestamp};

const MICROS_PER_USD: f64 = 1e6;
/// Exact as a JSON number, and far from overflow when summed.
const MAX_AMOUNT: f64 = 1e15;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    Tokens,
    CostUsd,
    WallSeconds,
    ToolCalls,
    Children,
}

impl Measure {
    pub const ALL: [Self; 5] = [
        Self::Tokens,
        Self::CostUsd,
        Self::WallSeconds,
        Self::ToolCalls,
        Self::Children,
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amounts<T> {
    pub tokens: T,
    pub cost_micro_usd: T,
    pub wall_seconds: T,
    pub tool_calls: T,
    pub children: T,
}

pub type Limits = Amounts<Option<u64>>;
pub type Usage = Amounts<u64>;

impl<T> Amounts<T> {
    pub fn from_fn(amount: impl FnMut(Measure) -> T) -> Self {
        let [tokens, cost_micro_usd, wall_seconds, tool_calls, children] = Measure::ALL.map(amount);
        Self {
            tokens,
            cost_micro_usd,
            wall_seconds,
            tool_calls,
            children,
        }
    }
}

impl<T> Index<Measure> for Amounts<T> {
    type Output = T;

    fn index(&self, measure: Measure) -> &T {
        [
            &self.tokens,
            &self.cost_micro_usd,
            &self.wall_seconds,
            &self.tool_calls,
            &self.children,
        ][measure as usize]
    }
}

impl<T> IndexMut<Measure> for Amounts<T> {
    fn index_mut(&mut self, measure: Measure) -> &mut T {
        match measure {
            Measure::Tokens => &mut self.tokens,
            Measure::CostUsd => &mut self.cost_micro_usd,
            Measure::WallSeconds => &mut self.wall_seconds,
            Measure::ToolCalls => &mut self.tool_calls,
            Measure::Children => &mut self.children,
        }
    }
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self::from_fn(|measure| self[measure].saturating_add(other[measure]))
    }

    pub fn less(self, other: Self) -> Self {
        Self::from_fn(|measure| self[measure].saturating_sub(other[measure]))
    }

    pub fn known(self) -> Limits {
        Limits::from_fn(|measure| Some(self[measure]))
    }
}

/// A budget as people and models write it: in dollars, with `null` to clear a limit.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<Measure, Option<f64>>")]
pub struct BudgetPatch(BTreeMap<Measure, Option<u64>>);

impl BudgetPatch {
    pub fn applied_to(&self, limits: Limits) -> Limits {
        Limits::from_fn(|measure| self.0.get(&measure).copied().unwrap_or(limits[measure]))
    }

    pub fn limits(&self) -> Limits {
        self.applied_to(Limits::default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Limits> for BudgetPatch {
    fn from(limits: Limits) -> Self {
        Self(
            Measure::ALL
                .into_iter()
                .filter_map(|measure| Some((measure, Some(limits[measure]?))))
                .collect(),
        )
    }
}

impl TryFrom<BTreeMap<Measure, Option<f64>>> for BudgetPatch {
    type Error = String;

    fn try_from(written: BTreeMap<Measure, Option<f64>>) -> Result<Self, String> {
        let convert = |measure: Measure, number: f64| {
            let (amount, expected) = match measure {
                Measure::CostUsd => ((number * MICROS_PER_USD).round(), "a number from 0 to 1e9"),
                _ => (number, "a whole number from 0 to 1e15"),
            };
            let valid = number >= 0.0 && amount <= MAX_AMOUNT && amount.fract() == 0.0;
            if valid {
                Ok(amount as u64)
            } else {
                Err(format!("{measure} must be {expected}"))
            }
        };
        let entries = written.into_iter().map(|(measure, number)| {
            Ok((
                measure,
                number.map(|number| convert(measure, number)).transpose()?,
            ))
        });
        entries.collect::<Result<_, String>>().map(Self)
    }
}

impl Serialize for BudgetPatch {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(&measure, &amount)| match measure {
            Measure::CostUsd => (
                measure,
                serde_json::json!(amount.map(|micros| micros as f64 / MICROS_PER_USD)),
            ),
            _ => (measure, serde_json::json!(amount)),
        }))
    }
}

impl schemars::JsonSchema for BudgetPatch {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Budget".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let kind = |measure| {
            if measure == Measure::CostUsd {
                "number"
            } else {
                "integer"
            }
        };
        let property = |measure: Measure| {
            (
                measure.to_string(),
                serde_json::json!({ "type": ["null", kind(measure)] }),
            )
        };
        let properties = serde_json::Map::from_iter(Measure::ALL.map(property));
        schemars::json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
    }
}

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

/// What the tasks under a task or a mission amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subtree {
    pub parent: Option<TaskId>,
    /// How many children it has had, ended ones included.
    pub children: u32,
    /// What is left of its own limits. None once the task has ended.
    unspent: Option<Usage>,
    /// What its live children hold together. It is wide enough that adding and taking away are always exact.
    reserved: Amounts<u128>,
}

impl Subtree {
    pub fn reserved(&self) -> Usage {
        Usage::from_fn(|measure| u64::try_from(self.reserved[measure]).unwrap_or(u64::MAX))
    }

    /// What the task keeps from its parent, as `Balance::held` says.
    pub fn held(&self) -> Usage {
        let reserved = self.reserved();
        let live =
            |unspent: Usage| Usage::from_fn(|measure| unspent[measure].max(reserved[measure]));
        self.unspent.map(live).unwrap_or_default()
    }

    /// The same subtree, with its own task as that is now.
    pub fn following(self, task: &Task) -> Self {
        let alone = Balance {
            limit: task.account.limit,
            used: task.account.summed,
            reserved: Usage::default(),
        };
        Self {
            parent: task.parent,
            unspent: task.state().is_live().then(|| alone.held()),
            ..self
        }
    }

    /// The same subtree, after one child has come to hold `after` in place of `before`.
    pub fn with_child_holding(self, before: Usage, after: Usage) -> Self {
        let swap = |measure| {
            (self.reserved[measure] + u128::from(after[measure]))
                .saturating_sub(before[measure].into())
        };
        Self {
            reserved: Amounts::from_fn(swap),
            ..self
        }
    }
}
