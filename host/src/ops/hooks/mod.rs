//! What each of Codex's events means for the ledger.

mod child;
mod delegation;
mod mail;
mod memory;
mod session;
mod stop;
mod tool_call;

use serde::{Deserialize, Serialize};

pub use memory::Prompt;

use super::service::Call;
use crate::codex::{Answer, HookEvent, HookInput};
use crate::config::Toolset;
use crate::domain::Result;

#[derive(Debug, Serialize, Deserialize)]
pub struct HookCall {
    pub input: HookInput,
    /// The files that a patch edits: from the project root, or absolute if outside it.
    pub edited: Vec<String>,
    /// Whether the session's marker says that it is in a mission.
    pub marked: bool,
    /// Whether the thread has a name on the bus.
    pub on_bus: bool,
    /// Present for a person's prompt, unless memory is switched off.
    pub prompt: Option<Prompt>,
}

pub fn answer(call: &Call, hook: &HookCall) -> Result<Answer> {
    let (input, settings) = (&hook.input, &call.service.settings);
    let on_bus = hook.on_bus && settings.has(Toolset::Bus);
    if on_bus && input.event == HookEvent::SessionStart {
        mail::arrive(call)?;
    }
    let mut answer = match input.event {
        HookEvent::SessionStart if settings.has(Toolset::Ledger) => session::start(call, input),
        HookEvent::PreToolUse => tool_call::before(call, hook),
        _ if !hook.marked => Ok(Answer::default()),
        HookEvent::UserPromptSubmit if input.is_root() => session::prompt(call, input).or_else(|fault| {
            Ok(Answer { faults: vec![("The mission's bookkeeping".into(), fault.code)], ..Answer::default() })
        }),
        HookEvent::UserPromptSubmit | HookEvent::SubagentStart => {
            call.write(|cx| child::attend(cx, input)).map(Answer::tell)
        }
        HookEvent::PostToolUse => delegation::after(call, input),
        HookEvent::PostCompact if !input.is_root() => {
            call.record(child::lose_brief).map(|()| Answer::default())
        }
        HookEvent::Stop | HookEvent::SubagentStop => stop::judge(call, input),
        HookEvent::SessionEnd => session::end(call),
        HookEvent::SessionStart | HookEvent::PostCompact | HookEvent::Other => Ok(Answer::default()),
    }?;
    if settings.has(Toolset::Memory) {
        memory::attend(call, hook, &mut answer);
    }
    if on_bus && let Err(error) = mail::announce(call, input, &mut answer) {
        tracing::warn!("mail was not announced: {error}");
    }
    answer.context.extend(call.notes.warnings.take().iter().map(|warning| format!("hcx: {warning}")));
    Ok(answer)
}
