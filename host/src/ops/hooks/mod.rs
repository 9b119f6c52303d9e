//! What each event in a thread's life means for the ledger.

mod child;
mod delegation;
mod handoffs;
mod mail;
mod memory;
mod session;
mod stop;
mod tool_call;
mod uncounted;

use crate::config::Toolset;
use crate::domain::{HookKind, Result};
use crate::engine::{Abort, Call, catch};
use crate::protocol::{HookAnswer, HookCall, ServerRules};

pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer, Abort> {
    let (event, settings) = (&hook.event, &call.service.settings);
    let rules = call
        .request
        .token
        .is_some()
        .then(|| ServerRules::of(&call.service.environment.home, settings));
    if rules.is_some_and(|rules| rules.lack_input_of(event)) {
        return Ok(HookAnswer {
            rules,
            ..HookAnswer::default()
        });
    }
    let has_caught_up = !hook.uncounted.is_empty()
        && catch(call.record(|cx| Ok(uncounted::record(cx, hook)?)))?.is_ok();
    let on_bus = hook.on_bus && settings.has(Toolset::Bus);
    if on_bus && matches!(event.kind, HookKind::SessionStart(_)) {
        mail::arrive(call)?;
    }
    let mut answer = HookAnswer {
        rules,
        has_caught_up,
        ..answer_for_mission(call, hook)?
    };
    if settings.has(Toolset::Memory) {
        handoffs::attend(call, hook, &mut answer)?;
        memory::attend(call, hook, &mut answer)?;
    }
    if on_bus && let Err(error) = catch(mail::announce(call, event, &mut answer.verdict))? {
        tracing::warn!("mail was not announced: {error}");
    }
    answer.verdict.context.extend(
        call.take_warnings()
            .iter()
            .map(|warning| format!("hcx: {warning}")),
    );
    Ok(answer)
}

fn answer_for_mission(call: &Call, hook: &HookCall) -> Result<HookAnswer, Abort> {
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
            let brief = call.write(|cx| Ok(child::attend(cx, hook)?))?;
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
        HookKind::SessionStart(_) | HookKind::Compacted => Ok(HookAnswer::default()),
    }
}
