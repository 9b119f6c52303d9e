//! Memory's part in the hooks. Each step stands alone, and none can hold a prompt back.

use crate::domain::{HookKind, Result, StartReason};
use crate::ops::service::Call;
use crate::protocol::{ClientEffect, HookAnswer, HookCall};

pub fn attend(call: &Call, hook: &HookCall, answer: &mut HookAnswer) {
    let (event, settings) = (&hook.event, call.service.settings.memory);
    let mut step = |name: &str, outcome: Result<Option<String>>| match outcome {
        Ok(context) => answer.verdict.context.extend(context),
        Err(fault) => answer.faults.push((name.into(), fault.code)),
    };
    if matches!(event.kind, HookKind::SessionStart(StartReason::New)) {
        step(
            "The handoff notice",
            call.read(|cx| {
                if cx.me()?.starter.is_some() {
                    Ok(None)
                } else {
                    cx.handoff_notice()
                }
            }),
        );
    }
    let Some(prompt) = &hook.prompt else { return };
    step(
        "Recall",
        call.read(|cx| cx.recall(&prompt.text, &prompt.shown)),
    );
    if prompt.capture && settings.capture_prompts {
        let (turn, flush) = (
            event.turn.as_deref().unwrap_or_default(),
            prompt.flush.unwrap_or(settings.flush_on_capture),
        );
        step(
            "Capture",
            call.record(|cx| {
                cx.capture(turn, &prompt.text, flush)
                    .map(|()| cx.afterwards(ClientEffect::PinScope {}))
            })
            .map(|()| None),
        );
    }
}
