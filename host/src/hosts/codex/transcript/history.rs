//! Finds Codex's transcripts, and sums one up from its lines.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::line::{Detail, Line, step};
use super::start_of;
use crate::domain::{Digest, Timestamp};
use crate::hosts::history::{Copying, Summary, Thread, Transcript, is_compressed, records};

/// Every transcript in these folders, by a name that stays the same when it is archived or compressed.
pub fn list(folders: impl IntoIterator<Item = PathBuf>) -> BTreeMap<OsString, Transcript> {
    let mut found = BTreeMap::new();
    for folder in folders {
        let walk = ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .follow_links(true)
            .build();
        for entry in walk.flatten() {
            let path = entry.into_path();
            let plain = if is_compressed(&path) {
                path.with_extension("")
            } else {
                path.clone()
            };
            let (Some(name), Ok(metadata)) = (plain.file_name(), path.metadata()) else {
                continue;
            };
            // While a file is being compressed, both forms exist, and the plain one is whole.
            let is_spare = is_compressed(&path) && found.contains_key(name);
            if metadata.is_file() && plain.extension().is_some_and(|it| it == "jsonl") && !is_spare
            {
                found.insert(name.to_owned(), Transcript { path, metadata });
            }
        }
    }
    found
}

pub fn summarise(transcript: &Transcript, summary: &mut Summary) -> io::Result<u64> {
    let parents_usage = OnceCell::new();
    let read = summary.update(transcript, start_of, |summary, line, end| {
        read_line(summary, line, end, &parents_usage)
    });
    summary.quota.attribute_to(
        summary
            .cursor
            .account
            .clone()
            .or_else(|| super::present_account(&transcript.path, None))
            .as_ref(),
    );
    read
}

pub fn first_prompt(transcript: &Path) -> Option<String> {
    const MAX_LINES: usize = 200;
    let prompt = |line: Value| match &line["payload"] {
        event if event["type"] == "user_message" => Some(event["message"].as_str()?.to_owned()),
        event if event["item"]["type"] == "UserMessage" => {
            Some(event["item"]["content"][0]["text"].as_str()?.to_owned())
        }
        _ => None,
    };
    records(transcript).take(MAX_LINES).find_map(prompt)
}

fn read_line(
    summary: &mut Summary,
    line: &[u8],
    end: u64,
    parents_usage: &OnceCell<HashSet<Digest>>,
) {
    if summary.cursor.offset == 0 {
        read_header(summary, line);
    } else if summary.copying.is_some() {
        follow_copy(summary, line, parents_usage);
    }
    match step(&mut summary.cursor, line, end, Detail::Usage) {
        _ if summary.copying.is_some() => {}
        Line::Record(response) => summary.add(response),
        Line::Count { response, quota } => {
            response
                .into_iter()
                .for_each(|response| summary.add(response));
            quota
                .into_iter()
                .for_each(|window| summary.quota.observe(window));
        }
        Line::Quota(quota) => quota
            .into_iter()
            .for_each(|window| summary.quota.observe(window)),
        Line::TurnStarted | Line::TurnEnded { .. } | Line::Compacted | Line::Other => {}
    }
}

fn read_header(summary: &mut Summary, line: &[u8]) {
    let header: Value = serde_json::from_slice(line).unwrap_or_default();
    let text = |pointer: &str| Some(header.pointer(pointer)?.as_str()?.to_owned());
    let spawn = |field: &str| text(&format!("/payload/source/subagent/thread_spawn/{field}"));
    summary.thread = Thread {
        id: text("/payload/id").unwrap_or_default(),
        session: text("/payload/session_id"),
        parent: spawn("parent_thread_id"),
        agent_path: spawn("agent_path"),
        cwd: text("/payload/cwd").map(PathBuf::from),
        started: time_of(&header).unwrap_or(summary.thread.started),
    };
    summary.copying = text("/payload/forked_from_id").map(|parent| Copying {
        parent,
        is_in_older_turn: false,
    });
}

/// Copied lines are given new timestamps, but keep their turns' ids, which are older than the fork's own. Where there are no such
/// ids, the copy ends at the first usage that the parent's transcript does not have.
fn follow_copy(summary: &mut Summary, line: &[u8], parents_usage: &OnceCell<HashSet<Digest>>) {
    let record: Value = serde_json::from_slice(line).unwrap_or_default();
    let starts_turn =
        record["type"] == "turn_context" || record["payload"]["type"] == "task_started";
    let turn = record["payload"]["turn_id"]
        .as_str()
        .and_then(creation_time)
        .zip(creation_time(&summary.thread.id));
    summary.copying.take_if(|copying| {
        if starts_turn {
            copying.is_in_older_turn = turn.is_some_and(|(turn, thread)| turn < thread);
            return turn.is_some() && !copying.is_in_older_turn;
        }
        !copying.is_in_older_turn
            && usage_in(&record).is_some_and(|usage| {
                !parents_usage
                    .get_or_init(|| usage_of(&copying.parent))
                    .contains(&usage)
            })
    });
}

fn usage_in(record: &Value) -> Option<Digest> {
    let payload = &record["payload"];
    let figures = json!([payload["info"], payload["usage"], payload["response_id"]]);
    (payload["info"].is_object() || payload["usage"].is_object()).then(|| Digest::of_json(figures))
}

fn usage_of(thread: &str) -> HashSet<Digest> {
    let all = list(super::folders().unwrap_or_default()).into_values();
    let is_its = |path: &PathBuf| {
        super::helpers::thread_of(path).map_or_else(
            || {
                records(path)
                    .next()
                    .is_some_and(|header| header["payload"]["id"] == thread)
            },
            |id| id == thread,
        )
    };
    all.map(|it| it.path)
        .filter(is_its)
        .flat_map(|path| Vec::from_iter(records(&path).filter_map(|it| usage_in(&it))))
        .collect()
}

fn time_of(record: &Value) -> Option<Timestamp> {
    Timestamp::parse(record["timestamp"].as_str()?)
}

/// The part of a version 7 UUID that is its time, which sorts as text. Other ids have none.
fn creation_time(id: &str) -> Option<&str> {
    let (time, rest) = id.split_at_checked("01234567-89ab-".len())?;
    (time.ends_with('-') && rest.starts_with('7')).then_some(time)
}
