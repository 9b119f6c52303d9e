//! What a project has learned, and the prompts that it may learn from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, Citation, Code, Digest, MemoryId, Result, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MemoryState {
    /// Taken from a prompt, and not recalled until someone accepts it.
    Candidate,
    Active,
    Retired,
    Rejected,
    /// Its text is gone. The row stays, so that its id is never used again.
    Forgotten,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub id: MemoryId,
    pub revision: u32,
    pub state: MemoryState,
    pub kind: Option<String>,
    pub text: String,
    /// Who made this revision.
    pub by: AgentId,
    pub at: Timestamp,
    /// The prompt that it came from.
    pub source: Option<i64>,
}

impl Memory {
    /// A memory is kept short, so that several fit in one recall.
    pub const MAX_TEXT_BYTES: usize = 4_000;

    pub fn citation(&self) -> Citation {
        Citation {
            memory: self.id,
            revision: self.revision,
        }
    }

    /// A digest that is equal for texts that differ only in case, spacing or a final full stop.
    pub fn digest_of(text: &str) -> Digest {
        Digest::of(
            text.split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .trim_end_matches('.')
                .to_lowercase(),
        )
    }

    pub fn checked_text(text: &str) -> Result<String> {
        match text.trim() {
            text if text.len() <= Self::MAX_TEXT_BYTES => Ok(text.into()),
            _ => Code::TooLarge.refuse(
                format!("A memory is at most {} bytes.", Self::MAX_TEXT_BYTES),
                "Store each fact by itself.",
            ),
        }
    }
}

/// A person's prompt. It is evidence, and is never recalled.
#[derive(Clone, Debug)]
pub struct Source {
    pub id: i64,
    pub at: Timestamp,
    pub thread: AgentId,
    pub turn: String,
    pub text: String,
}
