//! Turns the responses in a thread's transcript into charges, each exactly once.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::domain::{
    Activity, AgentId, Digest, HostId, Limits, Quota, TaskId, Timestamp, UsageLimit,
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// The input tokens that were not read from the cache.
    pub input: u64,
    pub cached_input: u64,
    pub output: u64,
    /// The part of `input` that was written to the cache, which may have a rate of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// The part of that which is kept for an hour.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write_1h: u64,
}

impl Tokens {
    /// What a budget's `tokens` counts.
    pub fn counted(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    pub fn less(self, other: Self) -> Self {
        self.combined(other, u64::saturating_sub)
    }

    /// How far a running total has grown since `earlier`. None if it has fallen.
    pub fn growth_since(self, earlier: Self) -> Option<Self> {
        let has_fallen = self.input < earlier.input
            || self.cached_input < earlier.cached_input
            || self.output < earlier.output;
        (!has_fallen).then(|| self.less(earlier))
    }

    pub fn is_zero(self) -> bool {
        self.counted() == 0 && self.cached_input == 0
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            cached_input: combine(self.cached_input, other.cached_input),
            output: combine(self.output, other.output),
            cache_write: combine(self.cache_write, other.cache_write),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
        }
    }
}

/// The service tier that a request is billed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Priority,
    Ultrafast,
}

/// Format 2 stored only whether the tier was the priority one.
fn stored_tier<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Tier, D::Error> {
    Ok(match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Bool(true) => Tier::Priority,
        name => Tier::deserialize(name).unwrap_or_default(),
    })
}

/// A place in a transcript, with all that is needed to understand the lines after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    pub offset: u64,
    /// Counts the times that the transcript was moved or cut short. Offsets compare only within one generation.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: u32,
    pub model: Option<String>,
    pub effort: Option<String>,
    #[serde(
        alias = "is_priority",
        deserialize_with = "stored_tier",
        skip_serializing_if = "is_default"
    )]
    pub tier: Tier,
    /// Whose subscription the thread draws on, as a short digest.
    #[serde(skip_serializing_if = "is_default")]
    pub account: Option<String>,
    /// When the model last responded, which is when the quota in the next count was read.
    #[serde(skip_serializing_if = "is_default")]
    pub responded_at: Option<Timestamp>,
    /// None until the transcript shows that the thread may have any.
    #[serde(skip_serializing_if = "is_default")]
    pub helpers: Option<Vec<Helper>>,
    /// For a forked thread, the id of its first own turn, until that turn is reached. The lines before it are copies of
    /// the parent's, and are not charged.
    pub first_turn: Option<String>,
    /// The last running total that Codex wrote. It tells a new response from a repeated line.
    #[serde(rename = "charged")]
    pub total: Tokens,
    /// Whether `total` is that of a single response, so that a restarted count could equal it by chance.
    #[serde(skip_serializing_if = "is_default")]
    pub total_is_one_response: bool,
    /// Whether the last response that was read is still being acted on. In Codex, the next running total then belongs to it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_recorded: bool,
    /// What has been charged for requests that no line of the transcript lists.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted: Tokens,
    /// The last line that held usage, by which its place is found again in the next generation.
    #[serde(skip_serializing_if = "is_default")]
    pub landmark: Option<Landmark>,
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Activity,
}

/// A thread that a host runs on another's behalf with no hooks of its own, such as one that reviews its requests. The other pays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Helper {
    pub transcript: PathBuf,
    pub cursor: Cursor,
}

impl Cursor {
    fn helper(&self, transcript: &Path) -> Option<&Helper> {
        self.helpers
            .iter()
            .flatten()
            .find(|it| it.transcript == transcript)
    }

    /// Orders the cursors of one thread by how far they have got.
    pub fn place(&self) -> (u32, u64) {
        (self.generation, self.offset)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    pub line: Digest,
    pub timestamp: Option<String>,
}

/// How far a thread's transcript has been read and charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: HostId,
    pub transcript: PathBuf,
    #[serde(flatten)]
    pub cursor: Cursor,
    /// How many responses it has charged.
    #[serde(default)]
    pub responses: u64,
}

/// What one response of a model used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Response {
    /// The offset at which its line ends.
    pub end: u64,
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tier: Tier,
    /// The transcript that it is in, if that is a helper's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helper: Option<PathBuf>,
    /// Whether the thread was only repeating itself by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_wasted: bool,
    pub tokens: Tokens,
    /// When its line was written, if the transcript says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at: Option<Timestamp>,
}

/// What a transcript holds beyond a meter's cursor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Where the reading ended.
    #[serde(flatten)]
    pub cursor: Cursor,
    #[serde(default)]
    pub responses: Vec<Response>,

    /// Whether the thread's last turn was interrupted or failed.
    pub died: bool,
    /// Present if that turn failed because the subscription is used up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage_limit: Option<UsageLimit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub quota: Quota,
}

impl Reading {
    /// Keeps a reading small enough to send. The next hook carries on from where it ended.
    pub fn is_full(&self) -> bool {
        self.responses.len() >= 1_000
    }
}

impl Meter {
    /// Two meters with the same position give the same reading.
    pub fn position(&self) -> Digest {
        Digest::of(serde_json::json!([self.transcript.to_string_lossy(), self.cursor]).to_string())
    }

    /// Whether the meter has already been moved past this reading by a later one.
    pub fn is_ahead_of(&self, reading: &Reading) -> bool {
        self.cursor.place() > reading.cursor.place()
    }

    /// Whether the reading would move the meter.
    pub fn is_behind(&self, reading: &Reading) -> bool {
        !self.is_ahead_of(reading) && self.cursor != reading.cursor
    }

    /// Returns the responses that have not been charged. Readings may overlap, repeat or come out of order.
    pub fn advance<'a>(&mut self, reading: &'a Reading) -> Vec<&'a Response> {
        if self.is_ahead_of(reading) {
            return vec![];
        }
        let is_same_file = reading.cursor.generation == self.cursor.generation;
        let charged_to = if is_same_file { self.cursor.offset } else { 0 };
        let is_fresh = |response: &&Response| {
            response.end
                > match &response.helper {
                    Some(file) => self.cursor.helper(file).map_or(0, |it| it.cursor.offset),
                    None => charged_to,
                }
        };
        let fresh = Vec::from_iter(reading.responses.iter().filter(is_fresh));
        // A reading that is further on in the thread's own transcript may still be behind in a helper's.
        for known in std::mem::replace(&mut self.cursor, reading.cursor.clone())
            .helpers
            .into_iter()
            .flatten()
        {
            let helpers = self.cursor.helpers.get_or_insert_default();
            match helpers
                .iter_mut()
                .find(|it| it.transcript == known.transcript)
            {
                Some(read) if read.cursor.offset < known.cursor.offset => *read = known,
                Some(_) => {}
                None => helpers.push(known),
            }
        }
        self.responses += fresh.len() as u64;
        fresh
    }

    /// For a thread with no transcript, whose only figure is the running total at the end of a turn.
    /// A total that has fallen has started again from zero.
    pub fn reading_of_total(&self, model: Option<String>, total: Tokens) -> Reading {
        let tokens = total.growth_since(self.cursor.total).unwrap_or(total);
        let end = self.cursor.offset + 1;
        Reading {
            cursor: Cursor {
                offset: end,
                total,
                ..self.cursor.clone()
            },
            responses: vec![Response {
                end,
                model,
                tokens,
                ..Response::default()
            }],
            ..Reading::default()
        }
    }

    /// Follows the thread to another file, which may or may not repeat what has been charged.
    pub fn move_to(&mut self, transcript: PathBuf) {
        if self.transcript != transcript {
            self.transcript = transcript;
            self.cursor.offset = 0;
            self.cursor.generation += 1;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub tokens: Tokens,
    /// How many of the counted tokens were charged at a guessed price.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated_tokens: u64,
    pub tool_calls: u64,
    pub cost_micro_usd: Option<u64>,
}

impl Spending {
    /// An agent's own reports are running totals, so a repeated or lower one changes nothing.
    pub fn raised_to(self, reported: Limits) -> Self {
        Self {
            tokens: Tokens {
                input: self.tokens.input.max(reported.tokens.unwrap_or(0)),
                ..self.tokens
            },
            tool_calls: self.tool_calls.max(reported.tool_calls.unwrap_or(0)),
            cost_micro_usd: self.cost_micro_usd.max(reported.cost_micro_usd),
            ..self
        }
    }

    pub fn add(&mut self, other: Self) {
        *self = Self {
            estimated_tokens: self
                .unpriced_tokens()
                .saturating_add(other.unpriced_tokens()),
            tokens: self.tokens.plus(other.tokens),
            tool_calls: self.tool_calls.saturating_add(other.tool_calls),
            cost_micro_usd: Some(self.cost().saturating_add(other.cost())),
        };
    }

    /// In micro-dollars.
    pub fn cost(self) -> u64 {
        self.cost_micro_usd.unwrap_or(0)
    }

    /// The tokens whose true cost is not known.
    pub fn unpriced_tokens(self) -> u64 {
        if self.cost_micro_usd.is_none() {
            self.tokens.counted()
        } else {
            self.estimated_tokens
        }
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
