//! Captures a person's prompt.

use super::capture;
use crate::domain::Result;
use crate::engine::Context;
use crate::protocol::{ClientEffect, HookCall, Prompt};

pub fn prompt_to_capture<'a>(cx: &Context, hook: &'a HookCall) -> Option<&'a Prompt> {
    hook.prompt
        .as_ref()
        .filter(|prompt| prompt.capture && cx.settings.memory.capture_prompts)
}

pub fn capture(cx: &Context, hook: &HookCall, prompt: &Prompt) -> Result<()> {
    let turn = hook.event.turn.as_deref().unwrap_or_default();
    capture::keep_prompt(
        cx,
        turn,
        &prompt.text,
        prompt.flush.unwrap_or(cx.settings.memory.flush_on_capture),
    )?;
    cx.afterwards(ClientEffect::PinScope {});
    Ok(())
}
