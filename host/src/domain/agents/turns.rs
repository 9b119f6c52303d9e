//! What the ledger keeps of a session and of each of its turns. Their changes stay on the agent's machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Acceptances, Account, Digest, HostId, MissionId, SessionId, ThreadId, Timestamp, TurnKey,
    Workplace,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    /// Its root thread.
    pub thread: ThreadId,
    pub host: HostId,
    /// Where its latest turn ran.
    pub workplace: Option<Workplace>,
    pub started_at: Timestamp,
    /// When its latest turn began.
    pub updated_at: Timestamp,
    /// When it last changed files outside a mission.
    pub worked_at: Option<Timestamp>,
    pub turns: u32,
    pub is_running: bool,
    /// Its tally when a turn last began or ended. The tally itself may be cleared away.
    pub spent: Spent,
    /// How many files it has changed, less those that were undone.
    pub files: u32,
    /// The latest of its turns'.
    pub verdict: Option<Verdict>,
    /// Whether it was let go with a verdict that is no pass, and nothing has settled that since.
    pub is_waiting: bool,
    pub accepted: Acceptances,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub number: u32,
    pub key: TurnKey,
    /// Its host's id for it, under which its prompt is captured.
    pub id: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// What the session had used when it began.
    pub spent_before: Spent,
    pub mission: Option<MissionId>,
    pub files: u32,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub tokens: u64,
    pub cached_tokens: u64,
    pub cost_micro_usd: u64,
    pub unpriced_tokens: u64,
}

impl Spent {
    pub fn of(account: &Account) -> Self {
        Self {
            tokens: account.summed.tokens,
            cached_tokens: account.cached_tokens,
            cost_micro_usd: account.summed.cost_micro_usd,
            unpriced_tokens: account.unpriced_tokens,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(earlier.tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cost_micro_usd: self.cost_micro_usd.saturating_sub(earlier.cost_micro_usd),
            unpriced_tokens: self.unpriced_tokens.saturating_sub(earlier.unpriced_tokens),
        }
    }
}

/// What hcx found when a turn wanted to end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// The files that it is about, as the agent's machine knows them.
    pub tree: Digest,
    pub checks: Vec<CheckOutcome>,
    /// Why a change may not stand: a check protects the file, or a rule covers it.
    pub objection: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckOutcome {
    pub name: String,
    pub passed: bool,
    /// How many tests it ran, if its output says.
    pub tests: Option<u32>,
    /// Present if it used to run more.
    pub tests_before: Option<u32>,
    /// The end of its output, if it failed.
    pub tail: Option<String>,
}

impl Session {
    pub fn objection(&self) -> Option<&String> {
        self.verdict.as_ref()?.objection.as_ref()
    }
}

impl Verdict {
    pub fn failure(&self) -> Option<&CheckOutcome> {
        self.checks.iter().find(|check| !check.passed)
    }

    pub fn is_pass(&self) -> bool {
        self.failure().is_none() && self.objection.is_none()
    }
}

impl CheckOutcome {
    pub fn notice_of_fewer_tests(&self) -> Option<String> {
        Some(format!(
            "Check {} passed, but ran {} tests where it used to run {}.",
            self.name, self.tests?, self.tests_before?
        ))
    }
}
