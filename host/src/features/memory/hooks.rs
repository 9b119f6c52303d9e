//! Recalls memories at a person's prompt, and captures the prompt. A failure of either never holds
//! the prompt back.

use super::{capture, recall};
use crate::domain::Result;
use crate::engine::{Abort, Call, catch};
use crate::protocol::{ClientEffect, HookAnswer, HookCall};

pub fn attend(call: &Call, hook: &HookCall, answer: &mut HookAnswer) -> Result<(), Abort> {
    let Some(prompt) = &hook.prompt else {
        return Ok(());
    };
    let recalled = call.read(|cx| Ok(recall::for_prompt(cx, &prompt.text, &prompt.shown)?));
    answer.add_context("Recall", catch(recalled)?);

    let settings = call.service.settings.memory;
    if prompt.capture && settings.capture_prompts {
        let turn = hook.event.turn.as_deref().unwrap_or_default();
        let flush = prompt.flush.or(settings.flush_on_capture);
        let captured = call.record(|cx| {
            capture::keep_prompt(cx, turn, &prompt.text, flush)?;
            cx.afterwards(ClientEffect::PinScope {});
            Ok(None)
        });
        answer.add_context("Capture", catch(captured)?);
    }
    Ok(())
}
