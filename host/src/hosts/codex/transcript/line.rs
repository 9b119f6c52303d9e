//! What one line of a transcript means. The format is Codex's own and changes, so what is not understood is skipped.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls;
use crate::domain::text::clip;
use crate::domain::{
    Activity, Cursor, Digest, Landmark, QuotaWindow, Response, Tier, Timestamp, Tokens,
    WindowLength,
};
use crate::os::clock;

/// Anyone may try a thing again. A response is counted as wasted once the same result has come this many more times.
const WASTEFUL_REPEATS: u32 = 2;
/// A line's type stands within this many bytes of its start.
const LINE_HEAD_BYTES: usize = 128;

#[derive(Deserialize)]
struct Record<'a> {
    timestamp: Option<&'a str>,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: Payload<'a>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    turn_id: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    approvals_reviewer: Option<&'a str>,
    creator_account_id: Option<&'a str>,
    role: Option<String>,
    error: Option<Value>,
    /// Parsed apart, so that a change in its shape cannot hide the usage beside it.
    #[serde(borrow)]
    rate_limits: Option<&'a RawValue>,
    info: Option<Count>,
    usage: Option<Usage>,
    thread_settings: Option<ThreadSettings>,
}

#[derive(Deserialize)]
pub struct RateLimits<'a> {
    #[serde(alias = "limitId")]
    limit_id: Option<&'a str>,
    #[serde(alias = "limitName")]
    limit_name: Option<String>,
    primary: Option<Window>,
    secondary: Option<Window>,
}

impl RateLimits<'_> {
    /// `model` is that of the response that they came with.
    pub fn windows(
        self,
        model: Option<String>,
        read_at: Timestamp,
    ) -> impl Iterator<Item = QuotaWindow> {
        // A model's own quota is named after it, and may be reported with another model's response.
        let model = self
            .limit_name
            .map(|name| name.to_lowercase())
            .filter(|name| name.starts_with("gpt-"))
            .or(model);
        let convert = move |window: Window| {
            Some(QuotaWindow {
                used_percent: window.used_percent?,
                length: WindowLength::nearest(window.window_minutes?),
                quota: clip(self.limit_id.unwrap_or(QuotaWindow::MAIN), 100),
                account: None,
                models: model.iter().map(|name| clip(name, 100)).collect(),
                resets_at: window
                    .resets_at
                    .map(|seconds| Timestamp(seconds.saturating_mul(1000))),
                read_at,
            })
        };
        [self.primary, self.secondary]
            .into_iter()
            .flatten()
            .filter_map(convert)
    }
}

/// The aliases are the app server's names.
#[derive(Deserialize)]
struct Window {
    #[serde(alias = "usedPercent")]
    used_percent: Option<f64>,
    #[serde(alias = "windowDurationMins")]
    window_minutes: Option<u32>,
    /// In seconds since the Unix epoch.
    #[serde(alias = "resetsAt")]
    resets_at: Option<i64>,
}

/// The `info` of a `token_count` line.
#[derive(Deserialize)]
struct Count {
    total_token_usage: Usage,
    last_token_usage: Option<Usage>,
}

#[derive(Deserialize)]
pub struct ThreadSettings {
    service_tier: Option<String>,
}

impl ThreadSettings {
    /// Codex's config file calls the tier `fast`, and its requests call it `priority`.
    pub fn tier(&self) -> Tier {
        match self.service_tier.as_deref() {
            Some("priority" | "fast") => Tier::Priority,
            Some("flex") => Tier::Flex,
            Some("ultrafast") => Tier::Ultrafast,
            _ => Tier::Standard,
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Includes those read from the cache and those written to it.
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_input_tokens: u64,
    output_tokens: u64,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens.saturating_sub(usage.cached_input_tokens),
            cached_input: usage.cached_input_tokens,
            cache_write: usage.cache_write_input_tokens,
            cache_write_1h: 0,
            output: usage.output_tokens,
        }
    }
}

/// What a line means for metering.
pub enum Line {
    /// A `token_usage_record`, which newer versions write as soon as a response ends.
    Record(Response),
    /// A `token_count`, written once a response's tools have ended. It has no response if it is a repeat, or if a
    /// record came first.
    Count {
        response: Option<Response>,
        quota: Vec<QuotaWindow>,
    },
    /// A `token_count` with no usage, which follows a request that was refused.
    Quota(Vec<QuotaWindow>),
    TurnStarted,
    TurnEnded {
        turn: Option<String>,
        died: bool,
        /// When it ended, if that was because the subscription is used up.
        hit_usage_limit: Option<Timestamp>,
    },
    Compacted,
    Other,
}

/// How much of a transcript is wanted. Each level costs more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    /// Only what the responses used.
    Usage,
    /// Also a landmark, by which the place is found again if the file is rewritten.
    Place,
    /// Also the tool calls and their outputs.
    Activity,
}

pub fn account_label(id: impl AsRef<[u8]>) -> String {
    Digest::of(id).to_string()[..6].into()
}

/// Notes what the start of a line shows, where the rest need not be read.
fn glance(cursor: &mut Cursor, line: &[u8]) {
    static SIGNS: LazyLock<[Finder; 3]> = LazyLock::new(|| {
        [
            r#"_call""#,
            r#""type":"EnteredReviewMode""#,
            r#""type":"entered_review_mode""#,
        ]
        .map(|sign| Finder::new(sign).into_owned())
    });
    let [call, reviews @ ..] = &*SIGNS;
    if call
        .find(&line[..line.len().min(LINE_HEAD_BYTES)])
        .is_some()
    {
        let time = line
            .split(|&byte| byte == b'"')
            .nth(3)
            .and_then(|time| Timestamp::parse(str::from_utf8(time).ok()?));
        cursor.responded_at = cursor.responded_at.or(time);
    }
    if reviews.iter().any(|sign| {
        sign.find(&line[..line.len().min(3 * LINE_HEAD_BYTES)])
            .is_some()
    }) {
        cursor.helpers.get_or_insert_default();
    }
}

/// Whether a line can be skipped unread. Most of a transcript is the conversation.
fn is_skippable(cursor: &Cursor, line: &[u8]) -> bool {
    static KINDS: LazyLock<[Finder; 5]> = LazyLock::new(|| {
        [
            "response_item",
            "item_completed",
            "agent_message",
            "agent_reasoning",
            "exec_command_end",
        ]
        .map(|kind| Finder::new(&format!(r#""type":"{kind}""#)).into_owned())
    });
    let head = &line[..line.len().min(LINE_HEAD_BYTES)];
    let [conversation, copies_for_display @ ..] = &*KINDS;
    if conversation.find(head).is_some() {
        return !cursor.total_is_one_response;
    }
    copies_for_display
        .iter()
        .any(|kind| kind.find(head).is_some())
}

/// Moves the cursor over one line.
pub fn step(cursor: &mut Cursor, line: &[u8], end: u64, detail: Detail) -> Line {
    cursor.offset = end;
    if detail == Detail::Activity && cursor.first_turn.is_none() {
        calls::follow(&mut cursor.activity, line);
    }
    glance(cursor, line);
    if is_skippable(cursor, line) {
        return Line::Other;
    }
    let Ok(Record {
        timestamp,
        kind,
        payload,
    }) = serde_json::from_slice(line)
    else {
        return Line::Other;
    };
    cursor
        .first_turn
        .take_if(|first| payload.turn_id.as_ref() == Some(first));
    let meaning = interpret(cursor, kind, payload, timestamp.and_then(Timestamp::parse));
    if cursor.first_turn.is_some() {
        return Line::Other;
    }

    match &meaning {
        Line::Record(response)
        | Line::Count {
            response: Some(response),
            ..
        } => {
            let wasted = &mut cursor.activity.wasted_tokens;
            *wasted = wasted.saturating_add(response.tokens.counted());
        }
        Line::TurnStarted => cursor.activity = Activity::default(),
        Line::Compacted => cursor.activity.idle_compactions += 1,
        _ => {}
    }
    if detail >= Detail::Place && matches!(meaning, Line::Record(_) | Line::Count { .. }) {
        cursor.landmark = Some(Landmark {
            line: Digest::of(line),
            timestamp: timestamp.map(String::from),
        });
    }
    meaning
}

/// The windows in the `rate_limits` of a `token_count` line, which is written only after the response's tools have ended.
fn quota_in(
    cursor: &mut Cursor,
    limits: Option<&RawValue>,
    at: Option<Timestamp>,
) -> Vec<QuotaWindow> {
    let read_at = cursor.responded_at.take().or(at).unwrap_or_else(clock::now);
    let limits = limits.and_then(|raw| serde_json::from_str::<RateLimits>(raw.get()).ok());
    limits
        .into_iter()
        .flat_map(|it| it.windows(cursor.model.clone(), read_at))
        .collect()
}

/// Whether the service has refused for want of quota, credits or room under a spend cap. Codex does not know every kind of 429.
fn is_used_up(error: &Value) -> bool {
    match &error["codex_error_info"] {
        Value::String(kind) => {
            kind == "usage_limit_exceeded" || kind.ends_with("spend_limit_exceeded")
        }
        other => other["response_too_many_failed_attempts"]["http_status_code"] == 429,
    }
}

fn interpret(cursor: &mut Cursor, kind: &str, payload: Payload, at: Option<Timestamp>) -> Line {
    let response = |cursor: &Cursor, tokens| Response {
        end: cursor.offset,
        model: payload.model.clone().or_else(|| cursor.model.clone()),
        tier: cursor.tier,
        helper: None,
        is_wasted: cursor.activity.repeats() >= WASTEFUL_REPEATS,
        tokens,
        at,
    };
    let is_model_output =
        |item: &str| item.ends_with("_call") || payload.role.as_deref() == Some("assistant");
    match (kind, payload.kind.unwrap_or_default()) {
        ("token_usage_record", _) if let Some(usage) = payload.usage => {
            (cursor.is_recorded, cursor.responded_at) = (true, at);
            return Line::Record(response(cursor, usage.into()));
        }
        ("event_msg", "token_count") => {
            let quota = quota_in(cursor, payload.rate_limits, at);
            let Some(count) = &payload.info else {
                return Line::Quota(quota);
            };
            let response = used_by(cursor, count).map(|tokens| response(cursor, tokens));
            return Line::Count { response, quota };
        }
        ("session_meta", _) if cursor.account.is_none() => {
            cursor.account = payload.creator_account_id.map(account_label)
        }
        ("event_msg", "task_started") => {
            cursor.responded_at = None;
            return Line::TurnStarted;
        }
        ("event_msg", ending @ ("turn_aborted" | "task_complete")) => {
            let is_usage_limit = payload.error.as_ref().is_some_and(is_used_up);
            return Line::TurnEnded {
                turn: payload.turn_id,
                died: ending == "turn_aborted" || payload.error.is_some(),
                hit_usage_limit: is_usage_limit.then(|| at.unwrap_or_else(clock::now)),
            };
        }
        ("compacted", _) => return Line::Compacted,
        ("event_msg", "thread_settings_applied") => {
            cursor.tier = payload
                .thread_settings
                .map(|settings| settings.tier())
                .unwrap_or_default();
        }
        ("turn_context", _) if cursor.first_turn.is_none() => {
            cursor.model = payload.model.or(cursor.model.take());
            cursor.effort = payload.effort;
            if payload
                .approvals_reviewer
                .is_some_and(|reviewer| reviewer != "user")
            {
                cursor.helpers.get_or_insert_default();
            }
        }
        // The model has answered again, so the next count is new even if a resume has made it equal the last.
        ("response_item", item) if cursor.total_is_one_response && is_model_output(item) => {
            cursor.total_is_one_response = false;
            cursor.total = Tokens::default();
        }
        _ => {}
    }
    Line::Other
}

/// What the response behind a count used, unless that has been accounted for.
///
/// The running total falls at a resume, an overflow or a revert, and a fork's first total includes the history that it
/// copied. In all of those, `last_token_usage` is right. But that figure is repeated after a compaction, and leaves out
/// a response whose own count was never written, so the total decides whenever it has simply stood still or grown.
fn used_by(cursor: &mut Cursor, count: &Count) -> Option<Tokens> {
    let total = Tokens::from(count.total_token_usage);
    let last = count.last_token_usage.map(Tokens::from);
    let previous = std::mem::replace(&mut cursor.total, total);
    let growth = if previous.is_zero() {
        None
    } else {
        total.growth_since(previous)
    };
    let is_recorded = std::mem::take(&mut cursor.is_recorded);
    if growth.is_some_and(Tokens::is_zero) {
        return None;
    }
    cursor.total_is_one_response = last == Some(total);
    let used = [growth, last]
        .into_iter()
        .flatten()
        .max_by_key(|tokens| tokens.counted())
        .unwrap_or(total);
    (!is_recorded && !used.is_zero()).then_some(used)
}
