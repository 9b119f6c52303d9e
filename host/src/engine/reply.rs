//! Keeps what a model reads compact and bounded.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::text::clip;
use crate::domain::{AgentId, Code, Result, ThreadId};
use crate::protocol::MAX_WARNING_BYTES;

pub const MAX_REPLY_BYTES: usize = 15_800;
/// The most that an operation may put in one page, which leaves room for warnings within
/// [`MAX_REPLY_BYTES`].
pub const PAGE_BYTES: usize = 13_000;
const MAX_WARNINGS: usize = 5;

/// No text is cut shorter than this. Ids, digests and spawn names are never longer, so they stay
/// whole.
const MIN_TEXT_BYTES: usize = 100;

pub fn finish(reply: Value, warnings: Vec<String>, bounded: bool) -> Value {
    let mut reply = without_nulls(reply);
    if !warnings.is_empty() {
        reply["warnings"] = warnings
            .iter()
            .take(MAX_WARNINGS)
            .map(|warning| clip(warning, MAX_WARNING_BYTES))
            .collect();
    }
    if bounded {
        shrunk(reply, MAX_REPLY_BYTES)
    } else {
        reply
    }
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, field)| !field.is_null());
            present
                .map(|(key, field)| (key, without_nulls(field)))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Makes an object fit in `max_bytes`. Its longest texts are cut first, then its lists, and it is
/// marked `truncated`.
pub fn shrunk(whole: Value, max_bytes: usize) -> Value {
    if whole.to_string().len() <= max_bytes {
        return whole;
    }
    let attempt = |text_bytes, items| {
        let mut value = cut(&whole, text_bytes, items);
        value["truncated"] = true.into();
        Some(value).filter(|value| value.to_string().len() <= max_bytes)
    };
    let lengths: Vec<_> = (MIN_TEXT_BYTES..max_bytes).step_by(50).collect();
    let fitted = [usize::MAX, 50, 20, 8, 3, 1, 0]
        .into_iter()
        .find_map(|items| {
            let fitting = lengths.partition_point(|&bytes| attempt(bytes, items).is_some());
            attempt(*lengths.get(fitting.checked_sub(1)?)?, items)
        });
    fitted.unwrap_or_else(|| json!({ "truncated": true }))
}

fn cut(value: &Value, text_bytes: usize, items: usize) -> Value {
    match value {
        Value::String(text) => clip(text, text_bytes).into(),
        Value::Array(all) => all
            .iter()
            .take(items)
            .map(|item| cut(item, text_bytes, items))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), cut(field, text_bytes, items)))
            .collect(),
        other => other.clone(),
    }
}

/// Collects the Codex threads that a reply mentions, by their agent ids.
pub fn find_threads(value: &Value, found: &mut BTreeMap<String, ThreadId>) {
    match value {
        Value::String(text) => {
            if let Ok(AgentId::Thread(thread)) = text.parse() {
                found.insert(text.clone(), thread);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| find_threads(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| find_threads(field, found)),
        _ => {}
    }
}

pub fn json_bytes(value: &impl Serialize) -> usize {
    without_nulls(json!(value)).to_string().len()
}

/// Returns None for an empty list, so that the reply leaves the field out.
pub fn listed<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(items.into_iter().collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

/// The longest start of `text` that fits a page once it is escaped.
pub fn page_of(text: &str) -> &str {
    let mut page = &text[..text.floor_char_boundary(PAGE_BYTES)];
    while json_bytes(&page) > PAGE_BYTES {
        page = &page[..page.floor_char_boundary(page.len() * 7 / 8)];
    }
    page
}

/// A record that may be too large for one reply. A caller that gives an `offset` gets its whole
/// JSON, in pieces.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Paged<T> {
    Whole(T),
    Piece {
        text: String,
        size: usize,
        next_offset: Option<usize>,
    },
}

impl<T: Serialize> Paged<T> {
    pub fn new(record: T, offset: Option<usize>) -> Result<Self> {
        let Some(offset) = offset else {
            return Ok(Self::Whole(record));
        };
        let whole = without_nulls(json!(record)).to_string();
        let Some(text) = whole.get(offset..).map(page_of) else {
            return Code::InvalidArgument.refuse(
                format!("No piece starts at {offset}."),
                "Start at 0, and follow next_offset.",
            );
        };
        let next_offset = Some(offset + text.len()).filter(|&next| next < whole.len());
        Ok(Self::Piece {
            text: text.into(),
            size: whole.len(),
            next_offset,
        })
    }
}
