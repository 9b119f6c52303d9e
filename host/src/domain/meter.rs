//! Turns a thread's running token totals into charges, each exactly once.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{AgentId, Limits, TaskId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// Those that were not cached.
    pub input: u64,
    pub cached_input: u64,
    pub output: u64,
}

impl Tokens {
    /// What a budget's `tokens` counts.
    pub fn counted(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            cached_input: combine(self.cached_input, other.cached_input),
            output: combine(self.output, other.output),
        }
    }
}

/// USD per million tokens, which is also micro-dollars per token.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached_input: Option<f64>,
    pub output: f64,
}

impl Price {
    pub fn micro_usd(self, tokens: Tokens) -> u64 {
        let cached = tokens.cached_input as f64 * self.cached_input.unwrap_or(self.input);
        (tokens.input as f64 * self.input + cached + tokens.output as f64 * self.output).round() as u64
    }
}

/// How far a thread's transcript has been read and charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub transcript: PathBuf,
    pub offset: u64,
    pub charged: Tokens,
    /// The model and effort in use at `offset`.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// A fork's transcript opens with its parent's records. They last until this turn starts.
    pub first_turn: Option<String>,
}

/// What a transcript holds beyond a meter's offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub offset: u64,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub first_turn: Option<String>,
    /// The thread's running total at the end of each stretch on one model.
    pub totals: Vec<(Option<String>, Tokens)>,
    /// Its last turn was interrupted or failed.
    pub died: bool,
}

impl Meter {
    /// The tokens that are new, by model. Readings may overlap, repeat or come out of order.
    pub fn advance(&mut self, reading: &Reading) -> Vec<(Option<String>, Tokens)> {
        let mut fresh = Vec::new();
        for (model, total) in &reading.totals {
            let more = total.combined(self.charged, u64::saturating_sub);
            self.charged = self.charged.combined(*total, u64::max);
            fresh.extend((more != Tokens::default()).then(|| (model.clone(), more)));
        }
        // An older reading only makes the next one start earlier.
        (self.offset, self.first_turn) = (reading.offset, reading.first_turn.clone());
        (self.model, self.effort) = (reading.model.clone(), reading.effort.clone());
        fresh
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub tokens: Tokens,
    pub tool_calls: u64,
    pub cost_micro_usd: Option<u64>,
}

impl Spending {
    /// An agent's own reports are running totals, so a repeated or lower one changes nothing.
    pub fn raised_to(self, reported: Limits) -> Self {
        Self {
            tokens: Tokens { input: self.tokens.input.max(reported.tokens.unwrap_or(0)), ..self.tokens },
            tool_calls: self.tool_calls.max(reported.tool_calls.unwrap_or(0)),
            cost_micro_usd: self.cost_micro_usd.max(reported.cost_micro_usd),
        }
    }

    pub fn unpriced_tokens(self) -> u64 {
        if self.cost_micro_usd.is_none() { self.tokens.counted() } else { 0 }
    }
}

/// What one agent has spent on one model, for one task or for the mission itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    pub task: Option<TaskId>,
    pub agent: AgentId,
    pub role: String,
    pub model: String,
    pub spent: Spending,
    /// What `spent` was when this was read.
    #[serde(skip)]
    pub before: Spending,
}
