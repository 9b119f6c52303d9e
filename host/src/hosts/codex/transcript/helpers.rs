//! Finds the threads that Codex runs for another with no hooks of their own: the guardian of `--approve-for-me`, and a review.

use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem::find;

use crate::domain::Timestamp;
use crate::hosts::lines::open;
use crate::os::files;

/// What tells a helper stands within this much of its transcript's start.
const HEAD_BYTES: u64 = 8 << 10;
const UUID_BYTES: usize = 36;

/// The id in a name such as `rollout-2026-01-02T03-04-05-<id>.jsonl`. A reverted thread's has more behind it.
pub fn thread_of(transcript: &Path) -> Option<&str> {
    transcript
        .file_name()?
        .to_str()?
        .strip_prefix("rollout-")?
        .get("2026-01-02T03-04-05-".len()..)?
        .get(..UUID_BYTES)
}

/// The transcripts of its helpers that have been written since `since`. Only the days from its own on are looked at.
pub fn find_written(transcript: &Path, since: Option<Timestamp>) -> Vec<PathBuf> {
    let (Some(id), Some(sessions)) = (thread_of(transcript), transcript.ancestors().nth(4)) else {
        return vec![];
    };
    let own_day = transcript.parent().unwrap_or(transcript);
    let mut folders = vec![sessions.to_owned()];
    for _ in ["year", "month", "day"] {
        folders = folders
            .iter()
            .flat_map(|folder| files::entries(folder))
            .filter(|it| it.as_path() >= own_day || own_day.starts_with(it))
            .collect();
    }
    let is_recent = |file: &Path| {
        file.metadata().is_ok_and(|it| {
            since.is_none_or(|since| files::modified_at(&it).0 + 1 >= since.0 / 1000)
        })
    };
    folders
        .iter()
        .flat_map(|folder| files::entries(folder))
        .filter(|file| file != transcript && is_recent(file) && is_helper_of(file, id))
        .collect()
}

fn is_helper_of(file: &Path, parent: &str) -> bool {
    let mut head = Vec::new();
    _ = open(file).and_then(|(reader, _)| reader.take(HEAD_BYTES).read_to_end(&mut head));
    let has = |text: &str| find(&head, text.as_bytes()).is_some();
    has(&format!(r#""parent_thread_id":"{parent}""#)) && !has(r#""thread_spawn":"#)
}
