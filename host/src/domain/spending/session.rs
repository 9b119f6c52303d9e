//! What whole sessions, days, weeks and months have used, in a mission or not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::amounts::Measure;
use super::halt::StopCause;
use super::meter::Spending;
use crate::domain::{Account, BudgetPatch, CallFingerprint, Limits, Scope, Timestamp};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Session,
    Day,
    Week,
    Month,
}

impl Period {
    pub const ALL: [Self; 4] = [Self::Session, Self::Day, Self::Week, Self::Month];
    pub const CALENDAR: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    pub fn cause(self) -> StopCause {
        match self {
            Self::Session => StopCause::SessionLimit,
            Self::Day => StopCause::DayLimit,
            Self::Week => StopCause::WeekLimit,
            Self::Month => StopCause::MonthLimit,
        }
    }
}

/// What one project has used of one model in a day.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DayShare {
    pub scope: String,
    pub model: String,
    pub tokens: u64,
    pub cost_micro_usd: u64,
    /// The part of both that went on repeating calls.
    pub wasted_tokens: u64,
    pub wasted_micro_usd: u64,
}

/// The use of one period, at the user's own prices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub period: Period,
    /// The session's id, or the date, the week or the month. On a team's server it ends in `@` and a token's name.
    pub id: String,
    /// Its `limit` is that of the settings, as they were at its last hook.
    pub account: Account,
    /// The limits that the person has put in place of those, for this period alone.
    pub raised: BudgetPatch,
    /// The settings' limits that the person has cleared. Any other that the settings come to have applies.
    #[serde(default)]
    cleared: Limits,
    /// For a day, where it went.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<DayShare>,
    /// For each project with prices of its own, how many micro-dollars more those make its part.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub surcharges: BTreeMap<String, i64>,
    /// The one of those that applies now, because the limit on cost is that project's.
    #[serde(skip)]
    pub surcharge: i64,
    /// The project of its last hook.
    pub scope: Scope,
    pub updated_at: Timestamp,
    /// The latest spawns that it has counted, to recognise a second delivery.
    spawns: Vec<CallFingerprint>,
}

impl Tally {
    const SPAWNS_KEPT: usize = 16;

    pub fn new(period: Period, id: String) -> Self {
        Self {
            period,
            id,
            account: Account::default(),
            raised: BudgetPatch::default(),
            cleared: Limits::default(),
            shares: vec![],
            surcharges: BTreeMap::new(),
            surcharge: 0,
            scope: Scope::NONE,
            updated_at: Timestamp::default(),
            spawns: vec![],
        }
    }

    /// The limits in force.
    pub fn limit(&self) -> Limits {
        let (raised, set) = (self.raised.limits(), self.account.limit);
        Limits::from_fn(|measure| {
            raised[measure].or(set[measure].filter(|_| set[measure] != self.cleared[measure]))
        })
    }

    pub fn raise(&mut self, change: &BudgetPatch) {
        let (set, left) = (self.account.limit, change.applied_to(self.account.limit));
        self.cleared = Limits::from_fn(|measure| {
            if left[measure].is_none() {
                set[measure]
            } else {
                self.cleared[measure]
            }
        });
        self.raised.extend(change);
    }

    /// Its account as the limits in force see it.
    pub fn in_force(&self) -> Account {
        let mut account = Account {
            limit: self.limit(),
            ..self.account.clone()
        };
        if self.raised.limits()[Measure::CostUsd].is_none() {
            account.summed.cost_micro_usd = account
                .summed
                .cost_micro_usd
                .saturating_add_signed(self.surcharge);
        }
        account
    }

    pub fn add_share(&mut self, model: &str, spent: Spending, is_wasted: bool) {
        const MAX_SHARES: usize = 200;
        let (scope, model) = if self.shares.len() < MAX_SHARES {
            (self.scope.0.as_str(), model)
        } else {
            ("other", "other")
        };
        let place = self
            .shares
            .iter()
            .position(|it| it.scope == scope && it.model == model)
            .unwrap_or_else(|| {
                self.shares.push(DayShare {
                    scope: scope.into(),
                    model: model.into(),
                    ..DayShare::default()
                });
                self.shares.len() - 1
            });
        let share = &mut self.shares[place];
        let add = |tokens: &mut u64, cost: &mut u64| {
            (*tokens, *cost) = (
                tokens.saturating_add(spent.tokens.counted()),
                cost.saturating_add(spent.cost()),
            )
        };
        add(&mut share.tokens, &mut share.cost_micro_usd);
        if is_wasted {
            add(&mut share.wasted_tokens, &mut share.wasted_micro_usd);
        }
    }

    pub fn count_spawn(&mut self, call: Option<CallFingerprint>) {
        if call.is_some_and(|call| self.spawns.contains(&call)) {
            return;
        }
        self.spawns.splice(0..0, call);
        self.spawns.truncate(Self::SPAWNS_KEPT);
        self.account.summed.children += 1;
    }
}
