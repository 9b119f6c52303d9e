//! Reads a thread's transcript: where the thread came from, and what it has used and done.

mod calls;
mod helpers;
pub mod history;
pub mod line;
pub mod runs;

use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use line::{Detail, Line, ThreadSettings, step};
use serde::Deserialize;
use serde_json::Value;

use super::{account, program};
use crate::domain::{
    Cursor, Helper, HostId, Meter, Origin, Reading, Response, Result, ThreadId, Timestamp,
    UsageLimit,
};
use crate::hosts::lines::{MAX_LINE_BYTES, open, scan};
use crate::os::files::read_if_present;

/// Where Codex keeps transcripts, in its home.
const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// Tool calls are followed only within this much of the end of a transcript.
const ACTIVITY_BYTES: u64 = 4 << 20;

/// None for a root thread.
pub fn origin(path: &Path) -> Option<Origin> {
    let mut line = Vec::new();
    open(path)
        .ok()?
        .0
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .ok()?;
    let meta: Value = serde_json::from_slice(&line).ok()?;
    let origin =
        Origin::deserialize(meta.pointer("/payload/source/subagent/thread_spawn")?).ok()?;
    Some(Origin {
        forked: meta["payload"]["forked_from_id"].is_string(),
        ..origin
    })
}

/// The transcript of one of this user's threads.
pub fn find(thread: &ThreadId) -> Option<PathBuf> {
    folders()
        .ok()?
        .iter()
        .find_map(|folder| find_under(folder, thread))
}

/// Every folder that holds transcripts.
pub fn folders() -> Result<Vec<PathBuf>> {
    Ok(program::homes()?
        .iter()
        .flat_map(|home| FOLDERS.map(|folder| home.join(folder)))
        .collect())
}

/// A review's events name the root thread, but the reviewer's transcript. That is read as a helper's.
pub fn own(named: &Path, thread: &ThreadId) -> PathBuf {
    let is_anothers = helpers::thread_of(named).is_some_and(|id| id != thread.local());
    is_anothers
        .then(|| find_under(&home_of(named)?.join(FOLDERS[0]), thread))
        .flatten()
        .unwrap_or_else(|| named.into())
}

/// The Codex home that holds a transcript.
fn home_of(transcript: &Path) -> Option<&Path> {
    transcript
        .ancestors()
        .find(|folder| FOLDERS.iter().any(|name| folder.ends_with(name)))?
        .parent()
}

/// The account of a thread's present turn. `known` is that of its last, or the one that created it.
fn present_account(transcript: &Path, known: Option<String>) -> Option<String> {
    let home = home_of(transcript).unwrap_or("".as_ref());
    account::logged_in(home)
        .or(known)
        .or_else(|| Some(line::account_label(home.as_os_str().as_encoded_bytes())))
}

/// Whether the end of the thread's transcript shows that this turn is over.
pub fn has_ended(thread: &ThreadId, turn: &str) -> bool {
    tail(thread)
        .iter()
        .any(|line| matches!(line, Line::TurnEnded { turn: Some(ended), .. } if ended == turn))
}

/// Present if the thread's last turn failed because the subscription is used up.
pub fn usage_limit(thread: &ThreadId) -> Option<UsageLimit> {
    let mut reading = Reading::default();
    for line in tail(thread) {
        add_line(&mut reading, line);
    }
    reading.usage_limit
}

/// The last lines of a thread's transcript. There are none if it cannot be read.
fn tail(thread: &ThreadId) -> Vec<Line> {
    const TAIL_BYTES: u64 = 256 << 10;
    let mut lines = Vec::new();
    if let Some(Ok((mut reader, length))) = find(thread).map(|path| open(&path)) {
        _ = scan(&mut reader, length.saturating_sub(TAIL_BYTES), |line, _| {
            lines.push(step(&mut Cursor::default(), line, 0, Detail::Usage));
            ControlFlow::Continue(())
        });
    }
    lines
}

/// Transcripts lie in folders of years, months and days. The newest are searched first, since a revert starts a new file.
fn find_under(folder: &Path, thread: &ThreadId) -> Option<PathBuf> {
    let endings = [".jsonl", "_"].map(|end| format!("-{}{end}", thread.local()));
    let is_its =
        |name: &str| name.ends_with(".jsonl") && endings.iter().any(|ending| name.contains(ending));
    let mut entries: Vec<_> = folder.read_dir().ok()?.flatten().collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
    entries
        .iter()
        .find_map(|entry| match entry.file_type().ok()?.is_dir() {
            true => find_under(&entry.path(), thread),
            false => is_its(entry.file_name().to_str()?).then(|| entry.path()),
        })
}

/// A cursor at the start of a transcript.
///
/// Codex 0.148 does not write a new thread's service tier down, so until the transcript names one, it is that of the
/// config file in the Codex home that holds the transcript.
fn start_of(transcript: &Path) -> Cursor {
    let home = home_of(transcript)
        .map(PathBuf::from)
        .or_else(|| program::home().ok());
    let config = home.and_then(|home| read_if_present(&home.join("config.toml")).ok()?);
    let settings = config.and_then(|text| toml_edit::de::from_str::<ThreadSettings>(&text).ok());
    Cursor {
        tier: settings.map(|settings| settings.tier()).unwrap_or_default(),
        ..Cursor::default()
    }
}

/// Everything beyond the meter's cursor.
pub fn read(meter: &Meter) -> io::Result<Reading> {
    let mut reading = read_own(meter)?;
    let since = meter
        .cursor
        .landmark
        .as_ref()
        .filter(|_| meter.cursor.helpers.is_some())
        .and_then(|it| Timestamp::parse(it.timestamp.as_ref()?));
    read_helpers(&meter.transcript, since, &mut reading);
    Ok(reading)
}

fn read_helpers(transcript: &Path, since: Option<Timestamp>, reading: &mut Reading) {
    let Some(known) = &mut reading.cursor.helpers else {
        return;
    };
    for file in helpers::find_written(transcript, since) {
        let place = known
            .iter()
            .position(|it| it.transcript == file)
            .unwrap_or_else(|| {
                known.push(Helper {
                    transcript: file.clone(),
                    cursor: Cursor::default(),
                });
                known.len() - 1
            });
        let meter = Meter {
            transcript: file.clone(),
            cursor: known[place].cursor.clone(),
            ..Meter::default()
        };
        if let Ok(own) = read_own(&meter) {
            known[place].cursor = Cursor {
                activity: Default::default(),
                helpers: None,
                ..own.cursor
            };
            reading.quota.merge(&own.quota);
            reading
                .responses
                .extend(own.responses.into_iter().map(|it| Response {
                    helper: Some(file.clone()),
                    ..it
                }));
        }
    }
}

fn read_own(meter: &Meter) -> io::Result<Reading> {
    let (mut reader, length) = open(&meter.transcript)?;
    let known = &meter.cursor;
    let was_cut_short = known.offset > length;
    let starts_over = was_cut_short || known.offset == 0;
    let mut reading = Reading {
        cursor: known.clone(),
        ..Reading::default()
    };
    if starts_over {
        reading.cursor = Cursor {
            generation: known.generation + u32::from(was_cut_short),
            first_turn: known.first_turn.clone(),
            landmark: known.landmark.clone(),
            helpers: known.helpers.clone(),
            ..start_of(&meter.transcript)
        };
    }
    let mut has_new_turn = false;
    let may_repeat = starts_over && (known.landmark.is_some() || !known.total.is_zero());
    scan(&mut reader, reading.cursor.offset, |line, end| {
        // Only the latest calls matter, so a long backlog is read for its usage alone.
        let detail = if end + ACTIVITY_BYTES > length {
            Detail::Activity
        } else {
            Detail::Place
        };
        let meaning = step(&mut reading.cursor, line, end, detail);
        // A thread can be resumed under another login.
        if matches!(meaning, Line::TurnStarted) {
            reading.quota.attribute_to(reading.cursor.account.as_ref());
            has_new_turn = true;
        }
        if !add_line(&mut reading, meaning) {
            return ControlFlow::Continue(());
        }
        if may_repeat && was_charged(&reading.cursor, known) {
            reading.responses.clear();
        }
        if !may_repeat && reading.is_full() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    if has_new_turn || reading.cursor.account.is_none() {
        reading.cursor.account = present_account(&meter.transcript, reading.cursor.account.take());
    }
    reading.quota.attribute_to(reading.cursor.account.as_ref());
    Ok(reading)
}

/// Whether the usage line just before `cursor` had been reached by `known`, in an earlier generation of the file.
fn was_charged(cursor: &Cursor, known: &Cursor) -> bool {
    match (&cursor.landmark, &known.landmark) {
        (Some(this), Some(last)) => {
            this.line == last.line || this.timestamp.is_some() && this.timestamp < last.timestamp
        }
        _ => cursor.total == known.total,
    }
}

/// A meter that leaves out every response before the one now being acted on, whose count is not written yet.
pub fn meter_from_now(path: &Path) -> Meter {
    let mut cursor = start_of(path);
    let mut start = cursor.clone();
    let mut after_last_record = None;
    // A transcript that cannot be read now is read from its start later.
    _ = open(path).and_then(|(mut reader, _)| {
        scan(&mut reader, 0, |line, end| {
            match step(&mut cursor, line, end, Detail::Place) {
                // Of the records that have no count, only the last can be the present response's.
                Line::Record(_) => {
                    if let Some(earlier) = after_last_record.replace(cursor.clone()) {
                        start = earlier;
                    }
                }
                Line::Count { .. } | Line::TurnStarted | Line::Compacted => {
                    start = cursor.clone();
                    after_last_record = None;
                }
                Line::TurnEnded { .. } | Line::Quota(_) | Line::Other => {}
            }
            ControlFlow::Continue(())
        })
    });
    let mut past = Reading {
        cursor: start,
        ..Reading::default()
    };
    read_helpers(path, None, &mut past);
    Meter {
        host: HostId::Codex,
        transcript: path.into(),
        cursor: Cursor {
            account: None,
            ..past.cursor
        },
        responses: 0,
    }
}

/// Adds one line to a reading, and returns whether it is a line that holds usage.
fn add_line(reading: &mut Reading, line: Line) -> bool {
    let has_usage = matches!(line, Line::Record(_) | Line::Count { .. });
    match line {
        Line::Record(response) => reading.responses.push(response),
        Line::Count { response, quota } => {
            reading.responses.extend(response);
            quota
                .into_iter()
                .for_each(|window| reading.quota.observe(window));
        }
        Line::Quota(quota) => quota
            .into_iter()
            .for_each(|window| reading.quota.observe(window)),
        Line::TurnStarted => {
            reading.died = false;
            reading.usage_limit = None;
        }
        Line::TurnEnded {
            died,
            hit_usage_limit,
            ..
        } => {
            reading.died = died;
            reading.usage_limit = hit_usage_limit.map(|since| UsageLimit {
                since,
                resets_at: reading.quota.available_at(),
            });
        }
        Line::Compacted | Line::Other => {}
    }
    has_usage
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::domain::Response;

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
            cursor: Cursor {
                first_turn: first_turn.map(String::from),
                ..Cursor::default()
            },
            ..Meter::default()
        };
        let mut charged = std::collections::BTreeMap::new();
        for piece in pieces {
            file.write_all(piece).unwrap();
            let reading = read(&meter).unwrap();
            for Response { model, tokens, .. } in
                [meter.advance(&reading), meter.advance(&reading)].concat()
            {
                *charged
                    .entry(model.clone().unwrap_or_default())
                    .or_default() += tokens.counted();
            }
        }
        charged.into_iter().collect()
    }

    #[test]
    fn a_fork_is_charged_for_its_own_turns_alone() {
        let copied = format!("{}\n{}\n", turn("parent", "sol"), count(9_000));
        for total in [70, 9_070] {
            let own = format!("{}\n{}\n", turn("own", "luna"), count(total));
            assert_eq!(
                metered(Some("own"), &[copied.as_bytes(), own.as_bytes()]),
                [("luna".into(), 70)]
            );
        }
    }

    #[test]
    fn readings_that_overlap_or_come_late_charge_each_response_once() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut meter = Meter {
            transcript: file.path().into(),
            ..Meter::default()
        };
        let [first, second, third] = [10, 30, 70].map(|total| {
            writeln!(file, "{}", count(total)).unwrap();
            read(&meter).unwrap()
        });
        let charged = [&second, &first, &third, &second].map(|reading| {
            meter
                .advance(reading)
                .iter()
                .map(|it| it.tokens.counted())
                .sum::<u64>()
        });
        assert_eq!((charged, meter.responses), ([30, 0, 40, 0], 3));
    }

    #[test]
    fn an_overlong_line_hides_nothing_after_it() {
        let text = format!(
            "{}\n{}\n{}\n",
            turn("a", "sol"),
            "x".repeat(9 << 20),
            count(5)
        );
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
