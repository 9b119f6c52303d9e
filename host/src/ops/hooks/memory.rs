//! Memory's part in the hooks. Each step stands alone, and none can hold a prompt back.

use serde::{Deserialize, Serialize};

use super::HookCall;
use crate::codex::{Answer, HookEvent};
use crate::domain::{Citation, Result};
use crate::ops::gather::PinScope;
use crate::ops::service::Call;

#[derive(Debug, Serialize, Deserialize)]
pub struct Prompt {
    /// With its secrets taken out.
    pub text: String,
    pub shown: Vec<Citation>,
    pub capture: bool,
    pub flush: Option<bool>,
}

pub fn attend(call: &Call, hook: &HookCall, answer: &mut Answer) {
    let (input, settings) = (&hook.input, call.service.settings.memory);
    let mut step = |name: &str, outcome: Result<Option<String>>| match outcome {
        Ok(context) => answer.context.extend(context),
        Err(fault) => answer.faults.push((name.into(), fault.code)),
    };
    if input.event == HookEvent::SessionStart && !input.is_resume() && !input.is_compaction() {
        step(
            "The handoff notice",
            call.read(|cx| if cx.me()?.starter.is_some() { Ok(None) } else { cx.handoff_notice() }),
        );
    }
    let Some(prompt) = &hook.prompt else { return };
    step("Recall", call.read(|cx| cx.recall(&prompt.text, &prompt.shown)));
    if prompt.capture && settings.capture_prompts {
        let (turn, flush) =
            (input.turn_id.as_deref().unwrap_or_default(), prompt.flush.unwrap_or(settings.flush_on_capture));
        step(
            "Capture",
            call.record(|cx| cx.capture(turn, &prompt.text, flush).map(|()| cx.afterwards(PinScope {})))
                .map(|()| None),
        );
    }
}
