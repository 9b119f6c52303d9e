//! The five things that a budget measures, and how people and models write amounts of them.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MICROS_PER_USD: f64 = 1e6;

/// The largest amount. It is exact as a JSON number, and sums of it are far from overflowing.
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

impl Limits {
    /// The lower of the two limits on each measure.
    pub fn lower(self, other: Self) -> Self {
        Self::from_fn(|measure| self[measure].into_iter().chain(other[measure]).min())
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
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

/// A number as people write it: `2000000`, `2_000_000`, `2M`, `500K` or `$2.50`. It may be a length of time, and then `30m` is minutes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    number: Option<f64>,
    seconds: Option<u32>,
}

impl Amount {
    pub fn value(self, is_time: bool) -> Option<f64> {
        self.seconds
            .filter(|_| is_time)
            .map(f64::from)
            .or(self.number)
    }
}

const AMOUNT_EXAMPLES: &str = "a number such as 2M, 500K, 2_000_000 or 2.50";

impl FromStr for Amount {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let plain = written
            .trim()
            .trim_start_matches('$')
            .replace('_', "")
            .to_uppercase();
        // The suffix becomes an exponent, since multiplying would make 1.1M no whole number.
        let scaled = [("K", 3), ("M", 6), ("B", 9)]
            .iter()
            .find_map(|(suffix, power)| {
                Some(format!(
                    "{}e{power}",
                    plain.strip_suffix(suffix)?.trim_end()
                ))
            });
        let number = scaled
            .unwrap_or(plain)
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        match (number, crate::domain::time::seconds(written).ok()) {
            (None, None) => Err(format!("expected {AMOUNT_EXAMPLES}")),
            (number, seconds) => Ok(Self { number, seconds }),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other
                .as_f64()
                .map(|number| Self {
                    number: Some(number),
                    seconds: None,
                })
                .ok_or(format!("expected {AMOUNT_EXAMPLES}")),
        };
        amount.map_err(serde::de::Error::custom)
    }
}

/// A budget as people and models write it: in dollars, with `null` to clear a limit.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<Measure, Option<Amount>>")]
pub struct BudgetPatch(BTreeMap<Measure, Option<u64>>);

impl BudgetPatch {
    pub fn applied_to(&self, limits: Limits) -> Limits {
        Limits::from_fn(|measure| self.0.get(&measure).copied().unwrap_or(limits[measure]))
    }

    /// Adds the changes in `later`, which win over those here.
    pub fn extend(&mut self, later: &Self) {
        self.0.extend(&later.0);
    }

    pub fn limits(&self) -> Limits {
        self.applied_to(Limits::default())
    }

    pub fn overlay(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it names only what is measured of a whole session or day.
    pub fn fits_a_session(&self) -> bool {
        !self.0.contains_key(&Measure::WallSeconds) && !self.0.contains_key(&Measure::ToolCalls)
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

impl TryFrom<BTreeMap<Measure, Option<Amount>>> for BudgetPatch {
    type Error = String;

    fn try_from(written: BTreeMap<Measure, Option<Amount>>) -> Result<Self, String> {
        let convert = |measure: Measure, written: Amount| {
            let number = written
                .value(measure == Measure::WallSeconds)
                .unwrap_or(f64::NAN);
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
                serde_json::json!({ "type": ["null", kind(measure)], "minimum": 0 }),
            )
        };
        let properties = serde_json::Map::from_iter(Measure::ALL.map(property));
        schemars::json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
    }
}
