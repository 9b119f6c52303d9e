//! Prepares a person's prompt for memory: its secrets are taken out before it leaves this process.

use super::invocation::Invocation;
use super::records::Records;
use crate::config::{Environment, Settings, Toolset};
use crate::domain::memory::prompt::MAX_CAPTURED_CHARS;
use crate::domain::secrets::redacted;
use crate::domain::{Digest, HookKind, Topic};
use crate::features::bus::PROMPT_OPENING;
use crate::protocol::Prompt;

/// None unless a person wrote it, and no other delivery of it is being answered right now. See [`finish`].
pub fn of_person(
    environment: &Environment,
    settings: &Settings,
    hook: &Invocation,
    records: &mut Records,
) -> Option<Prompt> {
    let is_wanted =
        matches!(hook.event.kind, HookKind::RootPrompt) && settings.has(Toolset::Memory);
    let text = hook
        .payload
        .prompt()
        .filter(|text| is_wanted && !text.starts_with(PROMPT_OPENING))?;
    let excess = text
        .char_indices()
        .nth(MAX_CAPTURED_CHARS)
        .map(|(at, _)| at);
    let text = redacted(&text[..excess.unwrap_or(text.len())]);
    let key = Digest::of(format!("{:?}{text}", hook.event.turn));
    records
        .change(|record| record.said.is_news(Topic::Recall, key))
        .then(|| Prompt {
            text,
            shown: records.own.shown.clone(),
            capture: excess.is_none()
                && settings.memory.capture_prompts
                && environment.capture_prompts != Some(false),
            flush: environment.flush_on_capture,
        })
}

/// Lets the same prompt be answered again. What it has recalled is in the record by now.
pub fn finish(records: &mut Records) {
    records.change(|record| record.said.forget(Topic::Recall));
}
