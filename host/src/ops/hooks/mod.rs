//! What each of Codex's events means for the ledger.

mod briefs;
mod child;
mod delegation;
mod session;
mod stop;
mod tool_call;

use serde::{Deserialize, Serialize};

use super::service::Call;
use crate::codex::{Answer, HookEvent, HookInput};
use crate::domain::Result;

#[derive(Debug, Serialize, Deserialize)]
pub struct HookCall {
    pub input: HookInput,
    /// The files that a patch edits: from the project root, or absolute if outside it.
    pub edited: Vec<String>,
    /// Whether the session's marker says that it is in a mission.
    pub marked: bool,
}

pub fn answer(call: &Call, hook: &HookCall) -> Result<Answer> {
    let input = &hook.input;
    let mut answer = match input.event {
        HookEvent::SessionStart => session::start(call, input),
        HookEvent::PreToolUse => tool_call::before(call, hook),
        _ if !hook.marked => Ok(Answer::default()),
        HookEvent::UserPromptSubmit if input.is_root() => session::prompt(call, input),
        HookEvent::UserPromptSubmit | HookEvent::SubagentStart => {
            call.write(|cx| child::attend(cx, input)).map(Answer::tell)
        }
        HookEvent::PostToolUse => delegation::after(call, input),
        HookEvent::PostCompact if !input.is_root() => {
            call.record(child::lose_brief).map(|()| Answer::default())
        }
        HookEvent::Stop | HookEvent::SubagentStop => stop::judge(call, input),
        HookEvent::SessionEnd => session::end(call),
        HookEvent::PostCompact | HookEvent::Other => Ok(Answer::default()),
    }?;
    answer.context.extend(call.notes.warnings.take().iter().map(|warning| format!("hcx: {warning}")));
    Ok(answer)
}
