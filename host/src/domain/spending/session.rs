//! What whole Codex sessions and whole days have used, in a mission or not.

use serde::{Deserialize, Serialize};

use crate::domain::{Account, BudgetPatch, CallFingerprint, Limits, Scope, Timestamp};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Session,
    Day,
}

/// The use of one session or one day.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub period: Period,
    /// The session's id, or the date. On a team's server it ends in `@` and a token's name.
    pub id: String,
    /// Its `limit` is that of the settings, as they were at its last hook.
    pub account: Account,
    /// The limits that the person has put in place of those, for this session or day alone.
    pub raised: BudgetPatch,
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
            scope: Scope::NONE,
            updated_at: Timestamp::default(),
            spawns: vec![],
        }
    }

    /// The limits in force.
    pub fn limit(&self) -> Limits {
        self.raised.applied_to(self.account.limit)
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
