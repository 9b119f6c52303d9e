//! The one dispatcher for hook events. It hands each event to the features in turn, and joins their
//! answers.

use std::borrow::Cow;

use crate::config::Toolset;
use crate::domain::{HookKind, Result, ThreadId};
use crate::engine::{Abort, Call, catch};
use crate::features::limits::{holds, sessions, stops, uncounted};
use crate::features::{approvals, bus, handoffs, inbox, memory, missions};
use crate::protocol::{HookAnswer, HookCall, ServerRules};

/// The verdicts of the session's limits and of the mission come first. Handoffs, memory and mail can then add to it, and a failure
/// of theirs leaves it as it is.
pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer, Abort> {
    let event = &hook.event;
    let settings = &call.service.settings;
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
    let (hook, caught_up) = catch_up(call, hook)?;
    let hook = &*hook;
    let on_bus = hook.on_bus && settings.has(Toolset::Bus);
    if on_bus && matches!(event.kind, HookKind::SessionStart(_)) {
        bus::hooks::arrive(call)?;
    }
    let mut session = sessions::hooks::judge(call, hook)?;
    let mut answer = HookAnswer::from(std::mem::take(&mut session.verdict));
    // A call that a session's limit refuses is not a mission's to judge or to count.
    if answer.verdict.refusal.is_none() {
        let halt = answer.verdict.halt;
        answer = missions::hooks::answer(call, hook)?;
        answer.verdict.halt = halt;
        stops::attend(call, hook, &mut answer)?;
        approvals::hooks::attend(call, hook, &mut answer.verdict)?;
    }
    answer.rules = rules;
    answer.caught_up = caught_up;
    if rules.is_some() {
        answer.meters = call.pending.meters.take();
    }
    sessions::hooks::tell(call, hook, session, &mut answer.verdict)?;
    holds::attend(call, hook, &answer)?;
    inbox::hooks::attend(call, hook, &mut answer.verdict)?;
    if settings.has(Toolset::Memory) {
        handoffs::hooks::attend(call, hook, &mut answer)?;
        memory::hooks::attend(call, hook, &mut answer)?;
    }
    if on_bus && let Err(error) = catch(bus::hooks::announce(call, event, &mut answer.verdict))? {
        tracing::warn!("mail was not announced: {error}");
    }
    answer.verdict.context.extend(
        call.pending
            .take_warnings()
            .iter()
            .map(|warning| format!("hcx: {warning}")),
    );
    Ok(answer)
}

/// Adds calls that the client has kept aside to the ledger, and returns the threads whose calls were added. The list stays
/// in the returned hook only if the ledger still cannot be written, for the limits to count in memory.
fn catch_up<'a>(
    call: &Call,
    hook: &'a HookCall,
) -> Result<(Cow<'a, HookCall>, Vec<ThreadId>), Abort> {
    let mut hook = Cow::Borrowed(hook);
    if hook.uncounted.is_empty() {
        return Ok((hook, vec![]));
    }
    let recorded = catch(call.record(|cx| Ok(uncounted::record(cx, &hook)?)))?;
    if recorded.is_ok() {
        hook.to_mut().uncounted.clear();
    }
    Ok((hook, recorded.unwrap_or_default()))
}
