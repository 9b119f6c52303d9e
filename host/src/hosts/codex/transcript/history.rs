//! Finds Codex's transcripts, and sums one up from its lines.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::line::{Detail, Line, step};
use super::{FOLDERS, start_of};
use crate::domain::Timestamp;
use crate::hosts::history::{Summary, Thread, Transcript, is_compressed};

/// Codex copies a parent's lines in one go. This is how long that may take, where ids do not tell.
const COPYING_MS: u64 = 20;

/// Every transcript in Codex's home, by a name that stays the same when it is archived or compressed.
pub fn list(codex_home: &Path) -> BTreeMap<OsString, Transcript> {
    let mut found = BTreeMap::new();
    for folder in FOLDERS {
        let walk = ignore::WalkBuilder::new(codex_home.join(folder))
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
    summary.update(transcript, start_of, read_line)
}

fn read_line(summary: &mut Summary, line: &[u8], end: u64) {
    if summary.cursor.offset == 0 {
        read_header(summary, line);
    }
    if summary.is_in_copy {
        summary.is_in_copy = !starts_own_turn(summary, line);
    }
    match step(&mut summary.cursor, line, end, Detail::Usage) {
        _ if summary.is_in_copy => {}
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
    summary.is_in_copy = text("/payload/forked_from_id").is_some();
}

/// Copied lines are given new timestamps, but keep their turns' ids, which are older than the fork's own.
fn starts_own_turn(summary: &Summary, line: &[u8]) -> bool {
    let record: Value = serde_json::from_slice(line).unwrap_or_default();
    if record["type"] != "turn_context" && record["payload"]["type"] != "task_started" {
        return false;
    }
    let turn = record["payload"]["turn_id"]
        .as_str()
        .and_then(creation_time);
    match turn.zip(creation_time(&summary.thread.id)) {
        Some((turn, thread)) => turn >= thread,
        None => time_of(&record)
            .is_none_or(|at| at.milliseconds_since(summary.thread.started) > COPYING_MS),
    }
}

fn time_of(record: &Value) -> Option<Timestamp> {
    Timestamp::parse(record["timestamp"].as_str()?)
}

/// The part of a version 7 UUID that is its time, which sorts as text. Other ids have none.
fn creation_time(id: &str) -> Option<&str> {
    let (time, rest) = id.split_at_checked("01234567-89ab-".len())?;
    (time.ends_with('-') && rest.starts_with('7')).then_some(time)
}
