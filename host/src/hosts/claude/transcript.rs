//! Reads a thread's transcript: where the thread came from, and what it has used and done.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::program;
use super::unlisted::{self, Kind, response_in, time_of};
use crate::domain::{
    Activity, Cursor, Digest, HostId, Landmark, Meter, Origin, PendingCall, Reading, Response,
    ThreadId, Timestamp, Tokens, UsageLimit,
};
use crate::hosts::ToolRun;
use crate::hosts::history::{self, Summary, Thread, Transcript};
use crate::hosts::lines::{open, scan};
use crate::os::files;

const TAIL_BYTES: u64 = 1 << 20;

fn folders() -> impl Iterator<Item = PathBuf> {
    files::entries(&program::home().join("projects"))
}

pub fn find(thread: &ThreadId) -> Option<PathBuf> {
    folders()
        .map(|folder| folder.join(format!("{}.jsonl", thread.local())))
        .find(|file| file.is_file())
}

/// A workflow's children lie one folder further down.
pub fn of_child(root: &Path, child: &ThreadId) -> PathBuf {
    let (folder, name) = (
        root.with_extension("").join("subagents"),
        format!("agent-{}.jsonl", child.local()),
    );
    let is_there = |file: &PathBuf| file.exists() || file.with_extension("meta.json").exists();
    let usual = folder.join(&name);
    if is_there(&usual) {
        return usual;
    }
    files::entries(&folder.join("workflows"))
        .map(|run| run.join(&name))
        .find(is_there)
        .unwrap_or(usual)
}

fn session_of(child: &Path) -> Option<&str> {
    child
        .ancestors()
        .find(|it| it.ends_with("subagents"))?
        .parent()?
        .file_name()?
        .to_str()
}

pub fn origin(path: &Path) -> Option<Origin> {
    let meta: Value = files::read_json(&path.with_extension("meta.json")).ok()??;
    let parent = meta["parentAgentId"].as_str().or(session_of(path))?;
    Some(Origin {
        parent_thread_id: parent.parse().ok()?,
        agent_path: meta["description"]
            .as_str()
            .map(|name| format!("/root/{}", name.replace('/', " "))),
        forked: false,
    })
}

fn blocks(record: &Value) -> impl Iterator<Item = &Value> {
    record["message"]["content"]
        .as_array()
        .into_iter()
        .flatten()
}

/// Whether the thread's turn has ended with this line. `Some(true)` is an end that no hook announces.
fn ending(kind: Kind, record: &Value) -> Option<bool> {
    let is_interruption = || {
        blocks(record).any(|block| {
            block["text"]
                .as_str()
                .is_some_and(|text| text.starts_with("[Request interrupted by user"))
        })
    };
    match kind {
        Kind::Stopped => Some(true),
        Kind::Assistant if record["error"].is_string() => Some(true),
        Kind::Assistant => (record["message"]["stop_reason"] == "end_turn").then_some(false),
        Kind::User => is_interruption().then_some(true),
        Kind::Compaction | Kind::Totals => None,
    }
}

/// A call as the loop breaker compares it. The words that describe a command may vary while the command does not.
pub fn pending_call(id: &str, tool: &str, input: &Value, at: Option<Timestamp>) -> PendingCall {
    // A hook is given a file's path in full, and the transcript has it as the model wrote it.
    let mut input = input.get("command").unwrap_or(input).clone();
    if let Some(Value::String(path)) = input.get_mut("file_path") {
        path.drain(..path.rfind('/').map_or(0, |slash| slash + 1));
    }
    let writes = if tool.ends_with("Edit") || tool == "Write" {
        " write"
    } else {
        ""
    };
    PendingCall::new(id, &format!("{tool} {input}{writes}"), at)
}

fn follow(activity: &mut Activity, record: &Value) {
    for block in blocks(record) {
        if let Some((id, tool)) = block["id"].as_str().zip(block["name"].as_str()) {
            activity.start_call(pending_call(id, tool, &block["input"], time_of(record)));
        } else if let Some(id) = block["tool_use_id"].as_str() {
            activity.end_call(
                id,
                &block["content"]
                    .as_str()
                    .map_or_else(|| block["content"].to_string(), String::from),
                time_of(record),
            );
        }
    }
}

/// What a line adds to the thread's use. Each block of a response has a line, with the whole usage.
fn charge(cursor: &mut Cursor, record: &Value, end: u64) -> Option<Response> {
    let (id, response) = response_in(record).filter(|_| !unlisted::is_copy(record))?;
    let line = Digest::of(id);
    let earlier = if cursor.landmark.as_ref().is_some_and(|it| it.line == line) {
        cursor.total
    } else {
        Tokens::default()
    };
    let tokens = response.tokens.less(earlier);
    (cursor.total, cursor.landmark) = (
        earlier.plus(tokens),
        Some(Landmark {
            line,
            timestamp: None,
        }),
    );
    (!tokens.is_zero()).then_some(Response {
        end,
        tokens,
        ..response
    })
}

pub fn read(meter: &Meter) -> io::Result<Reading> {
    let mut reading = Reading {
        cursor: meter.cursor.clone(),
        ..Reading::default()
    };
    read_on(&meter.transcript, &mut reading)?;
    Ok(reading)
}

fn read_on(path: &Path, reading: &mut Reading) -> io::Result<()> {
    let (mut reader, length) = open(path)?;
    // A file that was cut short holds nothing new.
    if reading.cursor.offset > length {
        (reading.cursor.offset, reading.cursor.generation) =
            (length, reading.cursor.generation + 1);
    }
    scan(&mut reader, reading.cursor.offset, |line, end| {
        reading.cursor.offset = end;
        let Some((kind, record)) = unlisted::parse(line) else {
            return ControlFlow::Continue(());
        };
        let cursor = &mut reading.cursor;
        let unlisted = match kind {
            Kind::Compaction => Vec::from_iter(unlisted::estimate(&record, cursor)),
            Kind::Totals => unlisted::beyond(
                unlisted::find(path, end).unwrap_or_default(),
                cursor.unlisted,
            ),
            _ => vec![],
        };
        cursor.unlisted = unlisted
            .iter()
            .fold(cursor.unlisted, |sum, it| sum.plus(it.tokens));
        reading.responses.extend(
            unlisted
                .into_iter()
                .map(|response| Response { end, ..response }),
        );
        if kind == Kind::User && record["turnPosition"].is_object() {
            cursor.activity = Activity::default();
        }
        follow(&mut cursor.activity, &record);
        cursor.is_recorded = calls_a_tool(&record) || cursor.is_recorded && kind != Kind::User;
        if let Some(response) = charge(cursor, &record, end) {
            cursor.model.clone_from(&response.model);
            cursor.activity.wasted_tokens += response.tokens.counted();
            reading.responses.push(Response {
                is_wasted: cursor.activity.repeats() > 0,
                ..response
            });
        }
        if !matches!(kind, Kind::Compaction | Kind::Totals) {
            reading.died = ending(kind, &record) == Some(true);
            reading.usage_limit = time_of(&record)
                .filter(|_| record["error"] == "rate_limit")
                .map(|since| UsageLimit {
                    since,
                    resets_at: None,
                });
        }
        if reading.is_full() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
}

fn each_line(path: &Path, start: impl Fn(u64) -> u64, mut visit: impl FnMut(Kind, Value)) {
    _ = open(path).and_then(|(mut reader, length)| {
        scan(&mut reader, start(length), |line, _| {
            unlisted::parse(line)
                .into_iter()
                .for_each(|(kind, record)| visit(kind, record));
            ControlFlow::Continue(())
        })
    });
}

pub fn meter_from_now(path: &Path) -> Meter {
    let mut past = Reading::default();
    while read_on(path, &mut past).is_ok() && past.is_full() {
        past.responses.clear();
    }
    if let Some(offset) = start_of_unanswered(path) {
        (
            past.cursor.offset,
            past.cursor.landmark,
            past.cursor.activity,
        ) = (offset, None, Activity::default());
    }
    Meter {
        host: HostId::Claude,
        transcript: path.into(),
        cursor: past.cursor,
        responses: 0,
    }
}

fn calls_a_tool(record: &Value) -> bool {
    blocks(record).any(|block| block["type"] == "tool_use")
}

/// Where the response begins that is now being acted on, if Claude Code has written it yet.
fn start_of_unanswered(path: &Path) -> Option<u64> {
    let (mut reader, length) = open(path).ok()?;
    let (mut line_start, mut found) = (length.saturating_sub(TAIL_BYTES), None);
    _ = scan(&mut reader, line_start, |line, end| {
        match unlisted::parse(line) {
            Some((Kind::User, _)) => found = None,
            Some((_, record)) if calls_a_tool(&record) => _ = found.get_or_insert(line_start),
            _ => {}
        }
        line_start = end;
        ControlFlow::Continue(())
    });
    found
}

pub fn usage_limit(thread: &ThreadId) -> Option<UsageLimit> {
    let path = find(thread)?;
    let mut reading = Reading::default();
    reading.cursor.offset = path.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    read_on(&path, &mut reading).ok().and(reading.usage_limit)
}

pub fn is_idle(path: &Path, offset: u64) -> bool {
    let mut is_idle = false;
    each_line(
        path,
        |length| offset.max(length.saturating_sub(TAIL_BYTES)),
        |kind, record| is_idle = kind == Kind::Totals || ending(kind, &record).is_some(),
    );
    is_idle
}

pub fn tool_runs(path: &Path, offset: u64, first_call_at: Timestamp) -> Vec<ToolRun> {
    let (mut runs, mut places) = (vec![ToolRun::from(first_call_at)], HashMap::new());
    each_line(
        path,
        |_| offset,
        |kind, record| {
            let Some(at) = time_of(&record) else { return };
            for block in blocks(&record) {
                if let Some(id) = block["tool_use_id"].as_str() {
                    runs[0].to.get_or_insert(at);
                    places
                        .remove(id)
                        .into_iter()
                        .for_each(|place: usize| runs[place].to = Some(at));
                // The children that a thread starts have transcripts of their own.
                } else if let Some(id) = block["id"].as_str().filter(|_| block["name"] != "Agent") {
                    let is_background =
                        block["input"]["run_in_background"] == true || block["name"] == "Monitor";
                    places.extend((!is_background).then(|| (id.to_owned(), runs.len())));
                    runs.push(ToolRun {
                        is_background,
                        ..at.into()
                    });
                }
            }
            if ending(kind, &record).is_some() {
                runs.iter_mut().for_each(|run| _ = run.to.get_or_insert(at));
            }
        },
    );
    runs
}

pub fn list() -> BTreeMap<OsString, Transcript> {
    let transcript = |path: PathBuf| {
        Some((
            path.file_name()?.to_owned(),
            Transcript {
                metadata: path.metadata().ok()?,
                path,
            },
        ))
    };
    folders()
        .flat_map(|folder| unlisted::transcripts_under(&folder))
        .filter_map(transcript)
        .collect()
}

pub fn first_prompt(path: &Path) -> Option<String> {
    history::records(path).take(200).find_map(|record| {
        Some(
            record["message"]["content"]
                .as_str()
                .filter(|_| record["type"] == "user" && record["isMeta"] != true)?
                .into(),
        )
    })
}

/// Claude Code's own totals replace the estimates before them, so a file with new totals is read afresh.
pub fn summarise(transcript: &Transcript, summary: &mut Summary) -> io::Result<u64> {
    let path = &transcript.path;
    let start = if summary.cursor.offset > transcript.metadata.len() {
        0
    } else {
        summary.cursor.offset
    };
    let settled =
        unlisted::last_totals(path, start)?.and_then(|end| Some((end, unlisted::find(path, end)?)));
    if settled.is_some() {
        *summary = Summary::default();
    }
    summary.update(
        transcript,
        |_| Cursor::default(),
        |summary, line, end| {
            summary.cursor.offset = end;
            let Some((kind, record)) = unlisted::parse(line) else {
                return;
            };
            if summary.thread.id.is_empty() {
                let (name, origin) = (
                    path.file_stem().unwrap_or_default().to_string_lossy(),
                    origin(path),
                );
                summary.thread = Thread {
                    id: name.trim_start_matches("agent-").into(),
                    session: session_of(path).map(String::from),
                    parent: origin.as_ref().map(|it| it.parent_thread_id.to_string()),
                    agent_path: origin.and_then(|it| it.agent_path),
                    cwd: record["cwd"].as_str().map(PathBuf::from),
                    started: time_of(&record).unwrap_or(summary.thread.started),
                };
            }
            let responses = match (kind, &settled) {
                (Kind::Compaction, Some((at, _))) if end < *at => vec![],
                (Kind::Compaction, _) => {
                    Vec::from_iter(unlisted::estimate(&record, &summary.cursor))
                }
                (Kind::Totals, Some((at, found))) if end == *at => found.clone(),
                _ => Vec::from_iter(charge(&mut summary.cursor, &record, end)),
            };
            for response in responses {
                summary.cursor.model.clone_from(&response.model);
                summary.add(response);
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_response_is_the_present_one_until_its_call_is_answered() {
        let message = json!({ "id": "m", "model": "claude-haiku-5-5", "usage": { "input_tokens": 9 }, "content": [{ "type": "tool_use", "id": "c", "name": "Bash" }] });
        let call = json!({ "parentUuid": "a", "type": "assistant", "message": message });
        let answer = json!({ "parentUuid": "b", "type": "user", "message": { "content": [{ "tool_use_id": "c" }] } });
        let file = tempfile::NamedTempFile::new().unwrap();
        for (lines, expected) in [
            (format!("{call}\n"), (1, true)),
            (format!("{call}\n{answer}\n"), (0, false)),
        ] {
            std::fs::write(&file, lines).unwrap();
            let reading = read(&meter_from_now(file.path())).unwrap();
            assert_eq!(
                (reading.responses.len(), reading.cursor.is_recorded),
                expected
            );
        }
    }
}
