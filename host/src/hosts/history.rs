//! Sums up whole transcripts, of any thread and of any age, with no help from hooks.

use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lines::{open, scan_on};
use crate::domain::{Cursor, Digest, Prices, Quota, Response, Spending, Timestamp};
use crate::os::files::modified_at;

/// Usage is summed by the quarter hour, since every time zone's midnight falls on one.
pub const PERIOD_MS: i64 = 15 * 60 * 1000;
const BUFFER_BYTES: usize = 256 << 10;
/// A file is taken to have only grown if this many bytes before the cursor are still the same.
const TAIL_BYTES: u64 = 512;
pub struct Transcript {
    pub path: PathBuf,
    pub metadata: Metadata,
}

pub fn is_compressed(path: &Path) -> bool {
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
    pub(super) cursor: Cursor,
    /// Present while the cursor is among the lines that a fork copied from its parent.
    pub(super) copying: Option<Copying>,
    /// The responses that are not in `periods` yet.
    #[serde(skip)]
    unpriced: Vec<Response>,
    /// The file's length and modification time when it was read.
    version: (u64, (i64, i64)),
    /// The digest of the bytes before the cursor. A compressed file has none.
    tail: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Copying {
    pub parent: String,
    pub is_in_older_turn: bool,
}

/// A transcript's lines, as far as they can be read.
pub fn records(path: &Path) -> impl Iterator<Item = serde_json::Value> + use<> {
    let text = open(path).and_then(|(file, _)| -> io::Result<Box<dyn BufRead>> {
        Ok(if is_compressed(path) {
            Box::new(BufReader::new(zstd::Decoder::with_buffer(file)?))
        } else {
            Box::new(file)
        })
    });
    text.into_iter()
        .flat_map(|text| text.split(b'\n').map_while(io::Result::ok))
        .filter_map(|line| serde_json::from_slice(&line).ok())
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
    pub(super) fn update(
        &mut self,
        transcript: &Transcript,
        start_of: fn(&Path) -> Cursor,
        read_line: impl Fn(&mut Self, &[u8], u64),
    ) -> io::Result<u64> {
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
            self.read(&mut file, read_line)?;
            self.tail = tail_digest(&mut file, self.cursor.offset);
        } else {
            self.read(zstd::Decoder::new(file)?, read_line)?;
        }
        self.version = version_of(transcript);
        Ok(self.cursor.offset - start)
    }

    fn read(
        &mut self,
        text: impl Read,
        read_line: impl Fn(&mut Self, &[u8], u64),
    ) -> io::Result<()> {
        scan_on(
            &mut BufReader::with_capacity(BUFFER_BYTES, text),
            self.cursor.offset,
            |line, end| {
                read_line(self, line, end);
                ControlFlow::Continue(())
            },
        )
    }

    pub(super) fn add(&mut self, response: Response) {
        self.unpriced.push(response);
    }

    /// Adds what has been read to the periods. Each response is priced by itself, since its length sets its rates.
    pub fn settle(&mut self, prices: &Prices) {
        std::mem::take(&mut self.unpriced)
            .into_iter()
            .for_each(|response| self.charge(&response, prices));
    }

    fn charge(&mut self, response: &Response, prices: &Prices) {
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
            period
                .spent
                .add(prices.spending(response.model.as_deref().unwrap_or_default(), response));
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
