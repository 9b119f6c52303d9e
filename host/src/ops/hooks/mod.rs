//! What each event in a thread's life means for the ledger.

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
use crate::config::Toolset;
use crate::domain::{Code, HookEvent, HookKind, HookVerdict, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct HookCall {
    pub event: HookEvent,
    /// Whether the session's marker says that it is in a mission.
    pub marked: bool,
    /// Whether the thread has a name on the bus.
    pub on_bus: bool,
    /// Present for a person's prompt, unless memory is switched off.
    pub prompt: Option<Prompt>,
}

/// The verdict for Codex, and what the client is to remember.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookAnswer {
    pub verdict: HookVerdict,
    /// Whether the session is in a mission from now on, where this event settles that.
    pub in_mission: Option<bool>,
    /// The steps that failed without changing the verdict. A code holds none of the prompt's words.
    pub faults: Vec<(String, Code)>,
}

impl From<HookVerdict> for HookAnswer {
    fn from(verdict: HookVerdict) -> Self {
        Self { verdict, ..Self::default() }
    }
}

pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer> {
    let (event, settings) = (&hook.event, &call.service.settings);
    let on_bus = hook.on_bus && settings.has(Toolset::Bus);
    if on_bus && matches!(event.kind, HookKind::SessionStart(_)) {
        mail::arrive(call)?;
    }
    let mut answer = answer_for_mission(call, hook)?;
    if settings.has(Toolset::Memory) {
        memory::attend(call, hook, &mut answer);
    }
    if on_bus && let Err(error) = mail::announce(call, event, &mut answer.verdict) {
        tracing::warn!("mail was not announced: {error}");
    }
    answer.verdict.context.extend(call.notes.warnings.take().iter().map(|warning| format!("hcx: {warning}")));
    Ok(answer)
}

fn answer_for_mission(call: &Call, hook: &HookCall) -> Result<HookAnswer> {
    let event = &hook.event;
    match &event.kind {
        HookKind::SessionStart(reason) if call.service.settings.has(Toolset::Ledger) => {
            session::start(call, *reason)
        }
        HookKind::BeforeTool(tool) => tool_call::before(call, hook, tool),
        _ if !hook.marked => Ok(HookAnswer::default()),
        HookKind::RootPrompt => session::prompt(call, event).or_else(|fault| {
            Ok(HookAnswer {
                faults: vec![("The mission's bookkeeping".into(), fault.code)],
                ..HookAnswer::default()
            })
        }),
        HookKind::ChildPrompt { .. } | HookKind::ChildStart => {
            let brief = call.write(|cx| child::attend(cx, hook))?;
            Ok(HookVerdict::tell(brief).into())
        }
        HookKind::AfterSpawn(request) => {
            delegation::after_spawn(call, request).map(|()| HookAnswer::default())
        }
        HookKind::AfterWait => delegation::after_wait(call).map(|()| HookAnswer::default()),
        HookKind::Compacted if !event.is_root() => {
            call.record(child::lose_brief).map(|()| HookAnswer::default())
        }
        HookKind::Stop { was_refused } => stop::judge(call, hook, *was_refused),
        HookKind::SessionEnd => session::end(call),
        HookKind::SessionStart(_) | HookKind::Compacted => Ok(HookAnswer::default()),
    }
}
