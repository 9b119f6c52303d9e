//! The memory as people look through it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, Citation, Memory, MemoryId, MemoryState, Result};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub memory_id: MemoryId,
    pub citation: Citation,
    pub state: MemoryState,
    pub kind: Option<String>,
    pub text: String,
    pub by: AgentId,
    pub at: String,
    /// The earlier revisions, oldest first.
    pub revisions: Option<Vec<Entry>>,
    pub source: Option<Origin>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub thread: AgentId,
    pub turn: String,
    pub at: String,
}

impl From<Memory> for Entry {
    fn from(it: Memory) -> Self {
        let memory_id = it.id;
        let citation = it.citation();
        let at = it.at.to_string();
        Self {
            memory_id,
            citation,
            state: it.state,
            kind: it.kind,
            text: it.text,
            by: it.by,
            at,
            revisions: None,
            source: None,
        }
    }
}

fn with_history(cx: &Context, memory: Memory) -> Result<Entry> {
    let earlier = cx
        .tx
        .revisions(memory.id)?
        .into_iter()
        .filter(|it| it.revision < memory.revision);
    let source = memory
        .source
        .map(|id| cx.tx.source(id))
        .transpose()?
        .flatten();
    Ok(Entry {
        revisions: Some(earlier.map(Entry::from).collect()),
        source: source.map(|it| Origin {
            thread: it.thread,
            turn: it.turn,
            at: it.at.to_string(),
        }),
        ..memory.into()
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub state: Option<MemoryState>,
    pub before: Option<MemoryId>,
    pub limit: u32,
    pub history: Option<bool>,
    /// Only those whose text or citation holds each of these words, or parts of words, in any case.
    pub query: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Entries {
    pub memories: Vec<Entry>,
}

impl List {
    fn matching(&self, cx: &Context) -> Result<Vec<Memory>> {
        const ROWS_PER_READ: u32 = 1_000;
        let limit = cx.row_limit(self.limit);
        let Some(query) = self.query.as_ref().map(|query| query.to_lowercase()) else {
            return cx.tx.memories(self.state, self.before, limit);
        };
        let is_match = |memory: &Memory| {
            let text = format!("{} {}", memory.citation(), memory.text.to_lowercase());
            query.split_whitespace().all(|word| text.contains(word))
        };
        let mut found = Vec::new();
        let mut before = self.before;
        while found.len() < limit as usize {
            let page = cx.tx.memories(self.state, before, ROWS_PER_READ)?;
            let Some(last) = page.last() else { break };
            before = Some(last.id);
            found.extend(page.into_iter().filter(is_match));
        }
        found.truncate(limit as usize);
        Ok(found)
    }
}

impl Operation for List {
    const NAME: &str = "memory_list";
    const ABOUT: &str = "A page of memories, newest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Entries;

    fn apply(&self, cx: &Context) -> Result<Entries, Abort> {
        let entry = |memory| {
            if self.history == Some(true) {
                with_history(cx, memory)
            } else {
                Ok(memory.into())
            }
        };
        Ok(Entries {
            memories: self
                .matching(cx)?
                .into_iter()
                .map(entry)
                .collect::<Result<_>>()?,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub memory_id: MemoryId,
}

impl Operation for Show {
    const NAME: &str = "memory_show";
    const ABOUT: &str = "One memory, with its revisions and origin.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Entry;

    fn apply(&self, cx: &Context) -> Result<Entry, Abort> {
        Ok(with_history(cx, cx.tx.memory(self.memory_id)?)?)
    }
}
