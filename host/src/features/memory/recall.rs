//! Finds memories: when an agent searches, and unasked for a person's prompt or a task's brief.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::DATA_NOTE;
use super::meaning::{self, Closeness};
use super::ranking::{self, Relevance};
use crate::config::Toolset;
use crate::domain::{Citation, Memory, MemoryId, Result, Task, secrets};
use crate::engine::reply::{PAGE_BYTES, json_bytes};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::protocol::ClientEffect;

const DEFAULT_RESULTS: u32 = 8;
const MAX_RECALLED: usize = 5;
/// Leaves room in the hook's context for a notice or two.
const MAX_RECALLED_BYTES: usize = 7_000;
/// Every worker pays for these, so a brief holds fewer.
const MAX_IN_A_BRIEF: usize = 3;
const MAX_BYTES_IN_A_BRIEF: usize = 1_000;
/// Only this many of a task's `writes` are looked up.
const MAX_PATHS: usize = 10;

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
        let closeness = meaning::to_query(cx, &self.query)?;
        let hits = ranking::rank(cx.tx, &self.query, &closeness)?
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
    let mut memories = relevant(cx, prompt, &meaning::to_prompt(cx, prompt)?, MAX_RECALLED)?;
    memories.retain(|it| !shown.contains(&it.citation()));
    let recalled = Recalled::of(memories, MAX_RECALLED_BYTES);
    note_shown(
        cx,
        recalled.0.iter().map(|(citation, _)| *citation).collect(),
    );
    Ok(recalled.as_context())
}

/// The memories that bear on a task's objective, or on the files that it may edit.
pub fn for_task(cx: &Context, task: &Task) -> Result<Recalled> {
    if !cx.settings.has(Toolset::Memory) || cx.tx.count_memories()? == 0 {
        return Ok(Recalled::default());
    }
    // Each path is a line, and so is judged as a passage of its own.
    let paths = task.writes.iter().take(MAX_PATHS).map(|path| path.as_str());
    let lines: Vec<_> = [task.objective.as_str()].into_iter().chain(paths).collect();
    let closeness = meaning::to_task(cx, task.id)?;
    let memories = relevant(cx, &lines.join("\n"), &closeness, MAX_IN_A_BRIEF)?;
    Ok(Recalled::of(memories, MAX_BYTES_IN_A_BRIEF))
}

/// The memories to show unasked, best first. A match by meaning never takes the place of one by words.
fn relevant(cx: &Context, text: &str, closeness: &Closeness, limit: usize) -> Result<Vec<Memory>> {
    let mut hits = ranking::rank(cx.tx, text, closeness)?;
    hits.retain(|hit| hit.relevance != Relevance::Weak);
    hits.sort_by_key(|hit| hit.relevance);
    Ok(hits.into_iter().take(limit).map(|hit| hit.memory).collect())
}

/// Memories that are shown unasked, without their secrets.
#[derive(Default)]
pub struct Recalled(Vec<(Citation, String)>);

impl Recalled {
    /// Leaves out any that does not fit in `max_bytes`, since half a rule may say the opposite of the whole.
    fn of(memories: Vec<Memory>, max_bytes: usize) -> Self {
        let mut recalled = Self::default();
        for memory in memories {
            recalled
                .0
                .push((memory.citation(), secrets::redacted(&memory.text)));
            if json_bytes(&recalled.0) > max_bytes {
                recalled.0.pop();
            }
        }
        recalled
    }

    /// Each text by its citation. None if there are none.
    pub fn as_record(&self) -> Option<Map<String, Value>> {
        let entries = self
            .0
            .iter()
            .map(|(citation, text)| (citation.to_string(), json!(text)));
        (!self.0.is_empty()).then(|| entries.collect())
    }

    pub fn as_context(&self) -> Option<String> {
        let record = Value::Object(self.as_record()?);
        let has_secret = self
            .0
            .iter()
            .any(|(_, text)| text.contains(secrets::REDACTED));
        let left_out = if has_secret {
            " Secrets are left out."
        } else {
            ""
        };
        Some(format!(
            "From hcx's project memory, by citation. {DATA_NOTE}{left_out}\n{record}"
        ))
    }
}
