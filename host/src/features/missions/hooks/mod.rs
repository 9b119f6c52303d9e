//! What each event in a thread's life means for its mission.

mod child;
mod delegation;
mod judgement;
mod session;
mod stop;
mod tool_call;

use crate::config::Toolset;
use crate::domain::{HookKind, Result};
use crate::engine::{Abort, Call, catch};
use crate::protocol::{HookAnswer, HookCall};

pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer, Abort> {
    let event = &hook.event;
    match &event.kind {
        HookKind::SessionStart(reason) if call.service.settings.has(Toolset::Ledger) => {
            session::start(call, *reason)
        }
        HookKind::BeforeTool(tool) => tool_call::before(call, hook, tool),
        _ if !hook.marked => Ok(HookAnswer::default()),
        HookKind::RootPrompt => Ok(
            catch(session::prompt(call, event))?.unwrap_or_else(|fault| HookAnswer {
                faults: vec![("The mission's bookkeeping".into(), fault.code)],
                ..HookAnswer::default()
            }),
        ),
        HookKind::ChildPrompt { .. } | HookKind::ChildStart => {
            let brief = call.write(|cx| child::attend(cx, hook))?;
            Ok(brief.map(child::Brief::into_answer).unwrap_or_default())
        }
        HookKind::AfterSpawn(request) => {
            delegation::after_spawn(call, request).map(|()| HookAnswer::default())
        }
        HookKind::AfterWait => delegation::after_wait(call).map(|()| HookAnswer::default()),
        HookKind::Compacted if !event.is_root() => call
            .record(|cx| Ok(child::lose_brief(cx)?))
            .map(|()| HookAnswer::default()),
        HookKind::Stop { was_refused } => stop::judge(call, hook, *was_refused),
        HookKind::SessionEnd => Ok(session::end(call)?),
        HookKind::SessionStart(_) | HookKind::Compacted | HookKind::BeforeRequest => {
            Ok(HookAnswer::default())
        }
    }
}
