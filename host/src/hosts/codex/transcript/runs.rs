//! When a thread's tools were running, by the times on its transcript's lines.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use serde::Deserialize;

use crate::conventions::CODEX;
use crate::domain::Timestamp;
use crate::hosts::ToolRun;
use crate::hosts::lines::{open, scan};

/// An output that holds one of these belongs to a process that is still running.
const SIGNS_OF_RUNNING_ON: [&str; 3] = [
    "running with session ID",
    "running with cell ID",
    r#"\"session_id\":"#,
];
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Deserialize)]
struct Record<'a> {
    timestamp: Option<&'a str>,
    #[serde(borrow)]
    payload: Payload<'a>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    call_id: Option<&'a str>,
    name: Option<&'a str>,
}

fn each_record(path: &Path, start: impl Fn(u64) -> u64, mut visit: impl FnMut(Record, &[u8])) {
    _ = open(path).and_then(|(mut reader, length)| {
        scan(&mut reader, start(length), |line, _| {
            if let Ok(record) = serde_json::from_slice(line) {
                visit(record, line);
            }
            ControlFlow::Continue(())
        })
    });
}

fn ends_turn(kind: &str) -> bool {
    matches!(kind, "turn_aborted" | "task_complete")
}

pub fn is_idle(path: &Path, offset: u64) -> bool {
    let mut is_idle = false;
    each_record(
        path,
        |length| offset.max(length.saturating_sub(TAIL_BYTES)),
        |record, _| {
            is_idle =
                ends_turn(record.payload.kind) || is_idle && record.payload.kind != "task_started";
        },
    );
    is_idle
}

pub fn tool_runs(path: &Path, offset: u64, first_call_at: Timestamp) -> Vec<ToolRun> {
    // The first call's own line may lie before the offset.
    let mut runs = vec![ToolRun::from(first_call_at)];
    let mut places = HashMap::new();
    each_record(
        path,
        |_| offset,
        |Record { timestamp, payload }, line| {
            let Some(at) = timestamp.and_then(Timestamp::parse) else {
                return;
            };
            match payload.call_id {
                _ if ends_turn(payload.kind) => {
                    runs.iter_mut().for_each(|run| _ = run.to.get_or_insert(at))
                }
                Some(id) if payload.kind.ends_with("_call_output") => {
                    runs[0].to.get_or_insert(at);
                    if let Some(place) = places.remove(id).unwrap_or(Some(0)) {
                        runs[place].to = Some(at);
                    }
                    if SIGNS_OF_RUNNING_ON
                        .iter()
                        .any(|sign| memchr::memmem::find(line, sign.as_bytes()).is_some())
                    {
                        runs.push(ToolRun {
                            is_background: true,
                            ..at.into()
                        });
                    }
                }
                // The children that a thread waits for have transcripts of their own.
                Some(id) if payload.name == Some(CODEX.wait_tool) => {
                    _ = places.insert(id.to_owned(), None)
                }
                Some(id) if payload.kind.ends_with("_call") => {
                    places.insert(id.to_owned(), Some(runs.len()));
                    runs.push(at.into());
                }
                _ => {}
            }
        },
    );
    runs
}
