//! Finds memories: when an agent searches, and unasked at each of the person's prompts.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DATA_NOTE, ranking};
use crate::domain::{Citation, Memory, MemoryId, Result};
use crate::engine::reply::{PAGE_BYTES, json_bytes};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::protocol::ClientEffect;

const DEFAULT_RESULTS: u32 = 8;
const MAX_RECALLED: usize = 5;
/// Leaves room in the hook's context for a notice or two.
const MAX_RECALLED_BYTES: usize = 7_000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
    pub limit: Option<NonZeroU32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Results {
    note: Option<String>,
    pub results: Vec<Cited>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Cited {
    pub memory_id: MemoryId,
    pub text: String,
    pub citation: Citation,
    pub kind: Option<String>,
}

impl From<Memory> for Cited {
    fn from(it: Memory) -> Self {
        Self {
            memory_id: it.id,
            citation: it.citation(),
            text: it.text,
            kind: it.kind,
        }
    }
}

/// Takes as many memories as fit in `max_bytes`, and always the first.
pub fn fitting(memories: impl Iterator<Item = Memory>, max_bytes: usize) -> Vec<Cited> {
    let mut bytes = 0;
    let fits = |cited: &Cited| {
        let is_first = bytes == 0;
        bytes += json_bytes(cited);
        is_first || bytes <= max_bytes
    };
    memories.map(Cited::from).take_while(fits).collect()
}

impl Operation for Search {
    const NAME: &str = "search_memory";
    const ABOUT: &str = "Search this project's memory in plain words, best first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    const BULK: &[&str] = &["query"];
    type Reply = Results;

    fn apply(&self, cx: &Context) -> Result<Results, Abort> {
        let hits = ranking::rank(cx.tx, &self.query)?
            .into_iter()
            .take(self.limit.map_or(DEFAULT_RESULTS, u32::from) as usize);
        let results = fitting(
            hits.map(|hit| hit.memory),
            if cx.request.is_for_a_model() {
                PAGE_BYTES
            } else {
                usize::MAX
            },
        );
        note_shown(cx, results.iter().map(|it| it.citation).collect());
        Ok(Results {
            note: (!results.is_empty()).then(|| DATA_NOTE.into()),
            results,
        })
    }
}

/// Notes that the calling thread has seen these memories, so that they are not recalled for it.
pub fn note_shown(cx: &Context, citations: Vec<Citation>) {
    if !citations.is_empty()
        && let Some(thread) = cx.caller.id.thread()
    {
        cx.afterwards(ClientEffect::NoteShown {
            thread: thread.clone(),
            citations,
        });
    }
}

/// The context for a prompt, if any memory is relevant and has not been shown.
pub fn for_prompt(cx: &Context, prompt: &str, shown: &[Citation]) -> Result<Option<String>> {
    // The best few are chosen before those already shown are dropped. Otherwise each repeat of a
    // prompt would recall weaker ones.
    let relevant = ranking::rank(cx.tx, prompt)?
        .into_iter()
        .filter(|hit| hit.is_relevant)
        .take(MAX_RECALLED);
    let fresh = relevant
        .map(|hit| hit.memory)
        .filter(|it| !shown.contains(&it.citation()) && json_bytes(&it.text) < MAX_RECALLED_BYTES);
    let recalled = fitting(fresh, MAX_RECALLED_BYTES);
    note_shown(cx, recalled.iter().map(|it| it.citation).collect());
    let record: serde_json::Map<_, _> = recalled
        .into_iter()
        .map(|it| (it.citation.to_string(), it.text.into()))
        .collect();
    Ok((!record.is_empty()).then(|| {
        format!(
            "From hcx's project memory, by citation. {DATA_NOTE}\n{}",
            json!(record)
        )
    }))
}
