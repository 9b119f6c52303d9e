//! Sums up whole transcripts, of any thread and of any age, with no help from hooks.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::line::{Detail, Line, step};
use super::{FOLDERS, open, scan_on, start_of};
use crate::domain::{Cursor, Digest, Quota, Response, Spending, Timestamp};
use crate::os::files::modified_at;

/// Usage is summed by the quarter hour, since every time zone's midnight falls on one.
pub const PERIOD_MS: i64 = 15 * 60 * 1000;
const BUFFER_BYTES: usize = 256 << 10;
/// A file is taken to have only grown if this many bytes before the cursor are still the same.
const TAIL_BYTES: u64 = 512;
/// Codex copies a parent's lines in one go. This is how long that may take, where ids do not tell.
const COPYING_MS: u64 = 20;

pub struct Transcript {
    pub path: PathBuf,
    pub metadata: Metadata,
}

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

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "zst")
}

/// What a transcript's first line says of its thread.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    /// Older versions name only the parent.
    pub session: Option<String>,
    pub parent: Option<String>,
    pub agent_path: Option<String>,
    pub cwd: Option<PathBuf>,
    pub started: Timestamp,
}

/// What a thread used on one model, in one period of [`PERIOD_MS`].
#[derive(Serialize, Deserialize)]
pub struct Period {
    pub start: Timestamp,
    pub model: Option<String>,
    pub responses: u64,
    pub spent: Spending,
}

/// All that has been read of one transcript, with what is needed to read on.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub thread: Thread,
    pub periods: Vec<Period>,
    pub quota: Quota,
    cursor: Cursor,
    /// Whether the cursor is still among the lines that a fork copied from its parent.
    is_in_copy: bool,
    /// The file's length and modification time when it was read.
    version: (u64, (i64, i64)),
    /// The digest of the bytes before the cursor. A compressed file has none.
    tail: Option<Digest>,
}

impl Summary {
    /// About how many bytes [`Self::update`] would read, or None if the file has not changed.
    pub fn unread_bytes(&self, transcript: &Transcript) -> Option<u64> {
        let (length, _) = version_of(transcript);
        (self.version != version_of(transcript))
            .then(|| length.checked_sub(self.version.0).unwrap_or(length))
    }

    /// Reads what is new, or everything if the file was rewritten. Returns how many bytes of text that was.
    ///
    /// After an error, the summary holds the lines that could be read.
    pub fn update(&mut self, transcript: &Transcript) -> io::Result<u64> {
        let mut file = open(&transcript.path)?.0.into_inner();
        let is_plain = !is_compressed(&transcript.path);
        let has_only_grown = is_plain
            && self.tail.is_some()
            && tail_digest(&mut file, self.cursor.offset) == self.tail;
        if !has_only_grown {
            *self = Self {
                cursor: start_of(&transcript.path),
                thread: Thread {
                    started: Timestamp(modified_at(&transcript.metadata).0 * 1000),
                    ..Thread::default()
                },
                ..Self::default()
            };
        }
        let start = file.seek(SeekFrom::Start(self.cursor.offset))?;
        self.tail = None;
        if is_plain {
            self.read(&mut file)?;
            self.tail = tail_digest(&mut file, self.cursor.offset);
        } else {
            self.read(zstd::Decoder::new(file)?)?;
        }
        self.version = version_of(transcript);
        Ok(self.cursor.offset - start)
    }

    fn read(&mut self, text: impl Read) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, text);
        scan_on(&mut reader, self.cursor.offset, |line, end| {
            if self.cursor.offset == 0 {
                self.read_header(line);
            }
            if self.is_in_copy {
                self.is_in_copy = !self.starts_own_turn(line);
            }
            match step(&mut self.cursor, line, end, Detail::Usage) {
                _ if self.is_in_copy => {}
                Line::Record(response) => self.add(response),
                Line::Count { response, quota } => {
                    response.into_iter().for_each(|response| self.add(response));
                    quota
                        .into_iter()
                        .for_each(|window| self.quota.observe(window));
                }
                Line::Quota(quota) => quota
                    .into_iter()
                    .for_each(|window| self.quota.observe(window)),
                Line::TurnStarted | Line::TurnEnded { .. } | Line::Compacted | Line::Other => {}
            }
            ControlFlow::Continue(())
        })
    }

    fn read_header(&mut self, line: &[u8]) {
        let header: Value = serde_json::from_slice(line).unwrap_or_default();
        let text = |pointer: &str| Some(header.pointer(pointer)?.as_str()?.to_owned());
        let spawn = |field: &str| text(&format!("/payload/source/subagent/thread_spawn/{field}"));
        self.thread = Thread {
            id: text("/payload/id").unwrap_or_default(),
            session: text("/payload/session_id"),
            parent: spawn("parent_thread_id"),
            agent_path: spawn("agent_path"),
            cwd: text("/payload/cwd").map(PathBuf::from),
            started: time_of(&header).unwrap_or(self.thread.started),
        };
        self.is_in_copy = text("/payload/forked_from_id").is_some();
    }

    /// Copied lines are given new timestamps, but keep their turns' ids, which are older than the fork's own.
    fn starts_own_turn(&self, line: &[u8]) -> bool {
        let record: Value = serde_json::from_slice(line).unwrap_or_default();
        if record["type"] != "turn_context" && record["payload"]["type"] != "task_started" {
            return false;
        }
        let turn = record["payload"]["turn_id"]
            .as_str()
            .and_then(creation_time);
        match turn.zip(creation_time(&self.thread.id)) {
            Some((turn, thread)) => turn >= thread,
            None => time_of(&record)
                .is_none_or(|at| at.milliseconds_since(self.thread.started) > COPYING_MS),
        }
    }

    fn add(&mut self, response: Response) {
        let at = response.at.unwrap_or(self.thread.started).0;
        let start = Timestamp(at - at.rem_euclid(PERIOD_MS));
        let is_current = |last: &Period| last.start == start && last.model == response.model;
        if !self.periods.last().is_some_and(is_current) {
            self.periods.push(Period {
                start,
                model: response.model.clone(),
                responses: 0,
                spent: Spending::default(),
            });
        }
        if let Some(period) = self.periods.last_mut() {
            period.responses += 1;
            period.spent.add(&response);
        }
    }
}

fn version_of(transcript: &Transcript) -> (u64, (i64, i64)) {
    (transcript.metadata.len(), modified_at(&transcript.metadata))
}

fn tail_digest(file: &mut (impl Read + Seek), end: u64) -> Option<Digest> {
    let mut bytes = vec![0; end.min(TAIL_BYTES) as usize];
    file.seek(SeekFrom::Start(end.saturating_sub(TAIL_BYTES)))
        .ok()?;
    file.read_exact(&mut bytes).ok()?;
    Some(Digest::of(bytes))
}

fn time_of(record: &Value) -> Option<Timestamp> {
    Timestamp::parse(record["timestamp"].as_str()?)
}

/// The part of a version 7 UUID that is its time, which sorts as text. Other ids have none.
fn creation_time(id: &str) -> Option<&str> {
    let (time, rest) = id.split_at_checked("01234567-89ab-".len())?;
    (time.ends_with('-') && rest.starts_with('7')).then_some(time)
}
