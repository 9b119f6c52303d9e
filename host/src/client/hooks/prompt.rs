//! Prepares a person's prompt for memory: its secrets are taken out before it leaves this process.

use std::fs::File;

use super::invocation::Invocation;
use crate::config::{Environment, Home, Settings, Toolset};
use crate::domain::prompt::MAX_CAPTURED_CHARS;
use crate::domain::secrets::redacted;
use crate::domain::{HookEvent, HookKind, StartReason};
use crate::features::bus::PROMPT_OPENING;
use crate::os::files;
use crate::protocol::Prompt;

/// Returns the prompt if a person wrote it, with a lock. The lock makes a second delivery of the
/// event wait until this one has noted which memories it showed.
pub fn of_person(
    environment: &Environment,
    settings: &Settings,
    hook: &Invocation,
) -> Option<(Prompt, Option<File>)> {
    let text = hook.input.prompt.as_deref().filter(|text| {
        matches!(hook.event.kind, HookKind::RootPrompt)
            && settings.has(Toolset::Memory)
            && !text.starts_with(PROMPT_OPENING)
    })?;
    let file = files::open_to_append(&environment.home.shown_memories(&hook.event.session))
        .ok()
        .filter(|file| file.lock().is_ok());
    let shown = file
        .as_ref()
        .and_then(|file| std::io::read_to_string(file).ok())
        .unwrap_or_default();
    let excess = text
        .char_indices()
        .nth(MAX_CAPTURED_CHARS)
        .map(|(at, _)| at);
    let prompt = Prompt {
        text: redacted(&text[..excess.unwrap_or(text.len())]),
        shown: shown.lines().flat_map(str::parse).collect(),
        capture: excess.is_none()
            && settings.memory.capture_prompts
            && environment.capture_prompts != Some(false),
        flush: environment.flush_on_capture,
    };
    Some((prompt, file))
}

/// Forgets which memories a thread has been shown, once it may have lost them from its context.
pub fn forget_shown(home: &Home, event: &HookEvent) {
    let has_lost_context = matches!(
        event.kind,
        HookKind::Compacted | HookKind::SessionStart(StartReason::New | StartReason::Compaction)
    );
    if event.is_root() && has_lost_context {
        _ = std::fs::remove_file(home.shown_memories(&event.session));
    }
}
