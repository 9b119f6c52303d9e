//! Changing the memory. No event or reply of a write holds a memory's text, so that it can be erased.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::recall::{Cited, fitting};
use super::{DATA_NOTE, recall, vectors};
use crate::domain::text::clip;
use crate::domain::{
    Citation, Code, EventKind, Memory, MemoryId, MemoryState, Result, Subject, Text, secrets,
};
use crate::engine::reply::{PAGE_BYTES, listed};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};

const MAX_KIND_BYTES: usize = 40;
const CANDIDATES_LISTED: u32 = 30;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Written {
    pub memory_id: MemoryId,
    pub citation: Citation,
    pub state: MemoryState,
}

impl From<&Memory> for Written {
    fn from(it: &Memory) -> Self {
        Self {
            memory_id: it.id,
            citation: it.citation(),
            state: it.state,
        }
    }
}

/// A new memory at revision 0, which is never stored. [`write_memory`] stores it as revision 1.
pub fn draft_memory(cx: &Context, text: String) -> Result<Memory> {
    let id = cx.tx.next_memory_id()?;
    let by = cx.caller.id.clone();
    Ok(Memory {
        id,
        revision: 0,
        state: MemoryState::Candidate,
        kind: None,
        text,
        by,
        at: cx.now,
        source: None,
    })
}

pub fn next_revision(cx: &Context, memory: Memory, state: MemoryState) -> Memory {
    Memory {
        revision: memory.revision + 1,
        state,
        by: cx.caller.id.clone(),
        at: cx.now,
        ..memory
    }
}

/// A person may have hcx remember a secret on their own machine. In a team's ledger, every token could read it.
fn redact_if_shared(arguments: &mut Value, is_shared: bool) {
    if is_shared {
        secrets::redact_texts(arguments);
    }
}

pub fn write_memory(
    cx: &Context,
    memory: Memory,
    state: MemoryState,
    event: EventKind,
) -> Result<Written> {
    let memory = next_revision(cx, memory, state);
    if state == MemoryState::Active && secrets::redacted(&memory.text) != memory.text {
        cx.warn(format!(
            "This seems to hold a secret, which recall leaves out but search shows. `hcx memory forget {}`, in the user's shell, erases it.",
            memory.id
        ));
    }
    cx.tx.save_memory(&memory)?;
    if state == MemoryState::Active {
        vectors::note_new(cx);
    }
    cx.log(
        Subject::default(),
        event,
        json!({ "text": memory.citation() }),
    )?;
    Ok((&memory).into())
}

/// Changes a memory, if `cited` is its present revision. Repeating a change that has been made is
/// not a conflict.
fn change_memory(
    cx: &Context,
    cited: Citation,
    text: Option<String>,
    state: MemoryState,
    event: EventKind,
) -> Result<Written> {
    let memory = cx.tx.memory(cited.memory)?;
    let is_done = memory.state == state && text.as_ref().is_none_or(|text| *text == memory.text);
    if is_done && matches!(memory.revision.checked_sub(cited.revision), Some(0 | 1)) {
        return Ok((&memory).into());
    }
    if memory.citation() != cited {
        let message = format!(
            "{cited} is out of date: the memory is now {}, and {}.",
            memory.citation(),
            memory.state
        );
        return Code::Conflict.refuse(
            message,
            "Read it again with search_memory, and cite that revision if the change still applies.",
        );
    }
    if !matches!(memory.state, MemoryState::Active | MemoryState::Candidate) {
        return Code::InvalidState.refuse(
            format!("{} is {}.", memory.id, memory.state),
            "Store a new one with remember_memory.",
        );
    }
    write_memory(
        cx,
        Memory {
            text: text.unwrap_or(memory.text.clone()),
            ..memory
        },
        state,
        event,
    )
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remember {
    pub text: Text,
    pub kind: Option<String>,
}

impl Operation for Remember {
    const NAME: &str = "remember_memory";
    const ABOUT: &str = "Keep one lasting fact or rule for later sessions in this project. Make it stand alone. No secrets.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Written;

    fn redact(arguments: &mut Value, is_shared: bool) {
        redact_if_shared(arguments, is_shared);
    }

    fn prepare(&mut self, _: &Call) -> Result<(), Abort> {
        Memory::checked_text(&self.text.0)
            .iter()
            .for_each(|text| secrets::warm(text));
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Written, Abort> {
        let text = Memory::checked_text(&self.text.0)?;
        let same = cx.tx.memories_saying(&text)?;
        let find = |state| same.iter().find(|it| it.state == state).cloned();
        let written = match find(MemoryState::Active) {
            Some(known) => (&known).into(),
            None => {
                let memory =
                    find(MemoryState::Candidate).map_or_else(|| draft_memory(cx, text), Ok)?;
                let kind = self.kind.as_ref().map(|kind| clip(kind, MAX_KIND_BYTES));
                write_memory(
                    cx,
                    Memory { kind, ..memory },
                    MemoryState::Active,
                    EventKind::MemoryAdded,
                )?
            }
        };
        recall::note_shown(cx, vec![written.citation]);
        Ok(written)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revise {
    citation: Citation,
    text: Text,
}

impl Operation for Revise {
    const NAME: &str = "revise_memory";
    const ABOUT: &str = "Correct a memory, by its citation.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Written;

    fn redact(arguments: &mut Value, is_shared: bool) {
        redact_if_shared(arguments, is_shared);
    }

    fn prepare(&mut self, _: &Call) -> Result<(), Abort> {
        Memory::checked_text(&self.text.0)
            .iter()
            .for_each(|text| secrets::warm(text));
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Written, Abort> {
        let written = change_memory(
            cx,
            self.citation,
            Some(Memory::checked_text(&self.text.0)?),
            MemoryState::Active,
            EventKind::MemoryRevised,
        )?;
        recall::note_shown(cx, vec![written.citation]);
        Ok(written)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    pub citation: Citation,
}

impl Operation for Retire {
    const NAME: &str = "retire_memory";
    const ABOUT: &str = "Stop recalling a memory that no longer holds.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Written;

    fn apply(&self, cx: &Context) -> Result<Written, Abort> {
        Ok(change_memory(
            cx,
            self.citation,
            None,
            MemoryState::Retired,
            EventKind::MemoryRetired,
        )?)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub accept: Option<Vec<MemoryId>>,
    pub reject: Option<Vec<MemoryId>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reviewed {
    note: Option<String>,
    pub candidates: Option<Vec<Cited>>,
    pub reviewed: Option<Vec<Written>>,
}

impl Operation for Review {
    const NAME: &str = "review_memory";
    const ABOUT: &str = "List the candidates taken from the user's prompts, or accept and reject them by memory_id as the user decides.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Reviewed;

    fn kind(&self) -> OperationKind {
        if self.accept.iter().chain(&self.reject).all(Vec::is_empty) {
            OperationKind::Read
        } else {
            Self::KIND
        }
    }

    fn apply(&self, cx: &Context) -> Result<Reviewed, Abort> {
        if self.kind() == OperationKind::Read {
            let candidates = fitting(
                cx.tx
                    .memories(Some(MemoryState::Candidate), None, CANDIDATES_LISTED)?
                    .into_iter(),
                PAGE_BYTES,
            );
            return Ok(Reviewed {
                note: Some(DATA_NOTE.into()),
                candidates: Some(candidates),
                reviewed: None,
            });
        }
        let mut reviewed = Vec::new();
        for (ids, state, event) in [
            (&self.accept, MemoryState::Active, EventKind::MemoryAccepted),
            (
                &self.reject,
                MemoryState::Rejected,
                EventKind::MemoryRejected,
            ),
        ] {
            for &id in ids.iter().flatten() {
                let memory = cx.tx.memory(id)?;
                reviewed.push(match memory.state {
                    MemoryState::Candidate => write_memory(cx, memory, state, event.clone())?,
                    present if present == state => (&memory).into(),
                    other => {
                        return Code::InvalidState.refuse(
                            format!("{id} is {other}, not a candidate."),
                            "List the candidates again.",
                        );
                    }
                });
            }
        }
        Ok(Reviewed {
            note: None,
            candidates: None,
            reviewed: listed(reviewed),
        })
    }
}
