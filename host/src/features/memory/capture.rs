//! Keeps a person's prompts for a while, and proposes memories from what they state outright.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Memory, MemoryId, MemoryState, Result, prompt};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

const SOURCES_PER_FLUSH: u32 = 50;
/// A hook has little time.
const SOURCES_PER_CAPTURE: u32 = 3;
/// More than this is a pasted document.
const MAX_STATEMENTS_PER_SOURCE: usize = 30;

#[derive(Deserialize, JsonSchema)]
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
        Ok(cx.flush(SOURCES_PER_FLUSH)?)
    }
}

impl Context<'_> {
    pub fn capture(&self, turn: &str, text: &str, flush: bool) -> Result<()> {
        let expires = self
            .now
            .plus_seconds(u32::from(self.settings.memory.source_days).saturating_mul(86_400));
        self.tx.drop_expired_sources(self.now)?;
        self.tx
            .save_source(&self.caller.id, turn, text, self.now, expires)?;
        if flush {
            self.flush(SOURCES_PER_CAPTURE).map(drop)
        } else {
            Ok(())
        }
    }

    fn flush(&self, limit: u32) -> Result<Flushed> {
        let mut flushed = Flushed::default();
        for source in self.tx.unflushed_sources(limit)? {
            for statement in prompt::statements(&source.text)
                .into_iter()
                .take(MAX_STATEMENTS_PER_SOURCE)
            {
                // What was rejected or retired is not proposed again.
                if self.tx.memories_saying(&statement)?.is_empty() {
                    let memory = Memory {
                        source: Some(source.id),
                        ..self.draft_memory(statement)?
                    };
                    flushed.candidates.push(
                        self.write_memory(memory, MemoryState::Candidate, "memory_proposed")?
                            .memory_id,
                    );
                }
            }
            self.tx.set_flush_cursor(source.id)?;
            flushed.sources += 1;
        }
        Ok(flushed)
    }
}
