//! Keeps a person's prompts for a while, and proposes memories from what they state outright.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edit;
use crate::domain::memory::prompt;
use crate::domain::{EventKind, Memory, MemoryId, MemoryState, Result, Source};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

const SOURCES_PER_FLUSH: u32 = 50;
/// Capture runs in a prompt's hook, while a person waits, so it searches fewer prompts at a time.
const SOURCES_PER_CAPTURE: u32 = 3;
/// A prompt with more statements than this is a pasted document.
const MAX_STATEMENTS_PER_SOURCE: usize = 30;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flush {}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Flushed {
    pub sources: usize,
    pub candidates: Vec<MemoryId>,
}

impl Operation for Flush {
    const NAME: &str = "memory_flush";
    const ABOUT: &str = "Search the next few sources for statements.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Flushed;

    fn apply(&self, cx: &Context) -> Result<Flushed, Abort> {
        cx.tx.drop_expired_sources(cx.now)?;
        Ok(flush(cx, SOURCES_PER_FLUSH)?)
    }
}

/// Stores a prompt. With `flushes`, its statements are proposed at once.
pub fn keep_prompt(cx: &Context, turn: &str, text: &str, flushes: bool) -> Result<()> {
    let expires = cx
        .now
        .plus_seconds(u32::from(cx.settings.memory.source_days).saturating_mul(86_400));
    cx.tx.drop_expired_sources(cx.now)?;
    cx.tx
        .save_source(&cx.caller.id, turn, text, cx.now, expires)?;
    if !flushes {
        return Ok(());
    }
    flush(cx, SOURCES_PER_CAPTURE)?;
    // Older prompts may still be waiting ahead of this one, which must not wait unseen behind them.
    if let Some(source) = cx.tx.newest_unflushed_source()? {
        propose(cx, &source)?;
    }
    Ok(())
}

fn flush(cx: &Context, limit: u32) -> Result<Flushed> {
    let mut flushed = Flushed::default();
    for source in cx.tx.unflushed_sources(limit)? {
        flushed.candidates.extend(propose(cx, &source)?);
        cx.tx.set_flush_cursor(source.id)?;
        flushed.sources += 1;
    }
    Ok(flushed)
}

/// Returns the candidates from this source that wait for review, whether they were proposed now or at its capture.
fn propose(cx: &Context, source: &Source) -> Result<Vec<MemoryId>> {
    let mut candidates = Vec::new();
    for statement in prompt::statements(&source.text)
        .into_iter()
        .take(MAX_STATEMENTS_PER_SOURCE)
    {
        // What was rejected or retired is not proposed again.
        let known = cx.tx.memories_saying(&statement)?;
        if known.is_empty() {
            let memory = Memory {
                source: Some(source.id),
                ..edit::draft_memory(cx, statement)?
            };
            let written = edit::write_memory(
                cx,
                memory,
                MemoryState::Candidate,
                EventKind::MemoryProposed,
            )?;
            candidates.push(written.memory_id);
        }
        for memory in known {
            let is_waiting =
                memory.state == MemoryState::Candidate && memory.source == Some(source.id);
            // A prompt may say the same thing twice.
            if is_waiting && !candidates.contains(&memory.id) {
                candidates.push(memory.id);
            }
        }
    }
    Ok(candidates)
}
