//! Follows the tool calls in a transcript, and their outputs.

use serde_json::Value;

use crate::domain::{Activity, PendingCall, Timestamp};

/// Codex puts a time or a random id after each of these, which would make every output look new.
const VOLATILE: [&str; 8] = [
    "Wall time: ",
    "Wall time ",
    "Chunk ID: ",
    "cell ID ",
    "session ID ",
    "\"chunk_id\":\"",
    "\"wall_time_seconds\":",
    "\"session_id\":",
];

/// Codex puts a few lines of its own ahead of what a command has printed.
const END_OF_HEADING: &str = "\nOutput:\n";
const MAX_HEADING_BYTES: usize = 256;

pub fn follow(activity: &mut Activity, line: &[u8]) {
    if memchr::memmem::find(line, br#""call_id":"#).is_none() {
        return;
    }
    let Ok(record) = serde_json::from_slice::<Value>(line) else {
        return;
    };
    let item = &record["payload"];
    let (Some("response_item"), Some(id)) = (record["type"].as_str(), item["call_id"].as_str())
    else {
        return;
    };
    let at = record["timestamp"].as_str().and_then(Timestamp::parse);
    match item.get("output") {
        Some(output) => activity.end_call(id, &stable_text(output), at),
        None => activity.start_call(PendingCall::new(
            id,
            &format!("{} {} {}", item["name"], item["arguments"], item["input"]),
            at,
        )),
    }
}

/// An output is a string, or a list of parts.
fn stable_text(output: &Value) -> String {
    let text_of = |part: &Value| {
        part.get("text")
            .unwrap_or(part)
            .as_str()
            .map_or_else(|| part.to_string(), String::from)
    };
    let mut text = match output {
        Value::Array(parts) => parts.iter().map(text_of).collect(),
        whole => text_of(whole),
    };
    if let Some(end) = text
        .find(END_OF_HEADING)
        .filter(|&end| end < MAX_HEADING_BYTES)
    {
        text.drain(..end + END_OF_HEADING.len());
    }
    for label in VOLATILE {
        let mut pieces = text.split(label);
        let first = pieces.next().unwrap_or_default();
        let rest = pieces.map(|piece| {
            piece.trim_start_matches(|c: char| c.is_ascii_hexdigit() || ".-".contains(c))
        });
        text = [first].into_iter().chain(rest).collect();
    }
    text
}
