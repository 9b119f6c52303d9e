//! Reads a thread's transcript. The format is Codex's own and changes, so what is not understood is skipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::{Meter, Reading, ThreadId, Tokens};

/// Longer lines are tool output, never usage.
const MAX_LINE_BYTES: u64 = 4 << 20;
/// Totals are cumulative, so of a longer backlog only the end is read.
const MAX_BACKLOG_BYTES: u64 = 32 << 20;
/// How much of the end is searched for a total, at each try.
const TAIL_BYTES: [u64; 3] = [64 << 10, 2 << 20, MAX_BACKLOG_BYTES];

/// Where a child thread came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub parent_thread_id: ThreadId,
    /// V1 children have none.
    pub agent_path: Option<String>,
    #[serde(default)]
    pub forked: bool,
}

#[derive(Deserialize)]
struct Record {
    #[serde(rename = "type")]
    kind: String,
    payload: Payload,
}

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "type")]
    kind: Option<String>,
    turn_id: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    error: Option<IgnoredAny>,
    info: Option<Info>,
    thread_token_usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Usage>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Usage {
    /// Includes the cached ones.
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        let input = usage.input_tokens.saturating_sub(usage.cached_input_tokens);
        Self { input, cached_input: usage.cached_input_tokens, output: usage.output_tokens }
    }
}

/// Opens only a plain file, since opening a pipe could wait for ever.
fn open(path: &Path) -> io::Result<(BufReader<File>, u64)> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok((BufReader::new(File::open(path)?), metadata.len()))
}

/// None for a root thread.
pub fn origin(path: &Path) -> Option<Origin> {
    let mut line = Vec::new();
    open(path).ok()?.0.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    let meta: Value = serde_json::from_slice(&line).ok()?;
    let origin = Origin::deserialize(meta.pointer("/payload/source/subagent/thread_spawn")?).ok()?;
    Some(Origin { forked: meta["payload"]["forked_from_id"].is_string(), ..origin })
}

/// Visits each record from `start` on with the offset that follows it, and returns where whole lines end.
fn scan(reader: &mut BufReader<File>, start: u64, mut visit: impl FnMut(Record, u64)) -> io::Result<u64> {
    let (mut offset, mut line) = (reader.seek(SeekFrom::Start(start))?, Vec::new());
    loop {
        line.clear();
        let read = reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        // Codex is still writing this line. The pieces of an overlong one are skipped, since none parses.
        if read < MAX_LINE_BYTES && !line.ends_with(b"\n") {
            return Ok(offset);
        }
        offset += read;
        if let Ok(record) = serde_json::from_slice(&line) {
            visit(record, offset);
        }
    }
}

/// Everything beyond the meter's offset.
pub fn read(meter: &Meter) -> io::Result<Reading> {
    let (mut reader, length) = open(&meter.transcript)?;
    let start =
        if meter.offset > length { 0 } else { meter.offset }.max(length.saturating_sub(MAX_BACKLOG_BYTES));
    let Meter { model, effort, first_turn, .. } = meter.clone();
    let mut reading = Reading { model, effort, first_turn, ..Reading::default() };
    let offset = scan(&mut reader, start, |Record { kind, payload }, _| {
        reading.first_turn.take_if(|first| payload.turn_id.as_ref() == Some(first));
        if reading.first_turn.is_some() {
            return;
        }
        let total = match (kind.as_str(), payload.kind.as_deref()) {
            ("turn_context", _) => {
                (reading.model, reading.effort) = (payload.model.or(reading.model.take()), payload.effort);
                return;
            }
            ("event_msg", Some("task_started")) => return reading.died = false,
            ("event_msg", Some("turn_aborted")) => return reading.died = true,
            ("event_msg", Some("task_complete")) => return reading.died = payload.error.is_some(),
            ("event_msg", Some("token_count")) => payload.info.and_then(|info| info.total_token_usage),
            // Newer versions write this as soon as a response ends, ahead of the count above.
            ("token_usage_record", _) => payload.thread_token_usage,
            _ => None,
        };
        let (Some(total), model) = (total.map(Tokens::from), payload.model.or(reading.model.clone())) else {
            return;
        };
        match reading.totals.last_mut() {
            Some((same, last)) if *same == model => *last = last.combined(total, u64::max),
            _ => reading.totals.push((model, total)),
        }
    })?;
    Ok(Reading { offset, ..reading })
}

/// A meter that leaves out every response before the one now being acted on, whose count is not written yet.
pub fn meter_from_now(path: &Path) -> Meter {
    let mut meter = Meter { transcript: path.into(), ..Meter::default() };
    let Ok((mut reader, length)) = open(path) else { return meter };
    for tail in TAIL_BYTES {
        let found = scan(&mut reader, length.saturating_sub(tail), |record, offset| {
            if let Some(total) = record.payload.info.and_then(|info| info.total_token_usage) {
                (meter.offset, meter.charged) = (offset, total.into());
            }
        });
        if found.is_err() || meter.offset > 0 || tail >= length {
            break;
        }
    }
    meter
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn count(input: u64) -> String {
        let usage = json!({ "input_tokens": input, "cached_input_tokens": 0, "output_tokens": 0 });
        json!({ "type": "event_msg", "payload": { "type": "token_count", "info": { "total_token_usage": usage } } }).to_string()
    }

    fn turn(id: &str, model: &str) -> String {
        json!({ "type": "turn_context", "payload": { "turn_id": id, "model": model } }).to_string()
    }

    /// Appends the pieces one by one, meters twice after each, and returns the tokens by model.
    fn metered(first_turn: Option<&str>, pieces: &[&[u8]]) -> Vec<(String, u64)> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut meter = Meter {
            transcript: file.path().into(),
            first_turn: first_turn.map(String::from),
            ..Meter::default()
        };
        let mut charged = std::collections::BTreeMap::new();
        for piece in pieces {
            file.write_all(piece).unwrap();
            let reading = read(&meter).unwrap();
            for (model, tokens) in [meter.advance(&reading), meter.advance(&reading)].concat() {
                *charged.entry(model.unwrap_or_default()).or_default() += tokens.counted();
            }
        }
        charged.into_iter().collect()
    }

    #[test]
    fn a_fork_is_charged_for_its_own_turns_alone() {
        let copied = format!("{}\n{}\n", turn("parent", "sol"), count(9_000));
        let own = format!("{}\n{}\n", turn("own", "luna"), count(70));
        assert_eq!(metered(Some("own"), &[copied.as_bytes(), own.as_bytes()]), [("luna".into(), 70)]);
    }

    #[test]
    fn an_overlong_line_hides_nothing_after_it() {
        let text = format!("{}\n{}\n{}\n", turn("a", "sol"), "x".repeat(9 << 20), count(5));
        assert_eq!(metered(None, &[text.as_bytes()]), [("sol".into(), 5)]);
    }

    proptest! {
        #[test]
        fn any_cut_and_any_noise_give_the_same_charges(noise in any::<Vec<u8>>(), cuts in any::<[prop::sample::Index; 3]>()) {
            let lines = [turn("a", "sol"), count(10), count(10), count(25), turn("b", "luna"), count(32)];
            let bytes: Vec<u8> = lines.iter().flat_map(|line| [line.as_bytes(), b"\n", &noise, b"\n"].concat()).collect();
            let mut cuts = cuts.map(|cut| cut.index(bytes.len()));
            cuts.sort();
            let [a, b, c] = cuts;
            let charged = metered(None, &[&bytes[..a], &bytes[a..b], &bytes[b..c], &bytes[c..]]);
            prop_assert_eq!(charged, [("luna".into(), 7), ("sol".into(), 25)]);
        }
    }
}
