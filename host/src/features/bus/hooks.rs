//! Tells a thread that it has mail. The mail itself stays unread until a poll shows it.

use super::{delivery, duty, identity, mail, presence};
use crate::domain::codex_tools::OWN_PREFIX;
use crate::domain::{Execution, HookEvent, HookKind, HookVerdict, Member, Result, text};
use crate::engine::{Abort, Call, Context};

/// A hook renews the thread's presence on the bus only once it is this old, which spares most hooks
/// a write.
const RENEW_SECONDS: u32 = 30;
const MAX_SENDERS_NAMED: usize = 5;

/// Registers a session that was started with a name on the bus. A worker's session also takes up
/// its task.
pub fn arrive(call: &Call) -> Result<(), Abort> {
    call.write(|cx| {
        presence::check_in(cx)?;
        duty::bind_worker_thread(cx)
    })
}

pub fn announce(call: &Call, event: &HookEvent, answer: &mut HookVerdict) -> Result<(), Abort> {
    let is_stop = matches!(event.kind, HookKind::Stop { .. }) && event.is_root();
    let can_listen = match &event.kind {
        HookKind::RootPrompt | HookKind::ChildPrompt { .. } => true,
        HookKind::BeforeTool(tool) => tool.execution != Execution::DryRun,
        _ => is_stop,
    };
    if !can_listen || event.calls_own_tool("message_poll") {
        return Ok(());
    }
    delivery::reap_if_needed(call)?;
    let is_due = call.read(|cx| {
        let me = identity::own_member(cx)?;
        Ok(mail::own_unread(cx, &me)?.last() > me.announced.as_ref()
            || me.seen_at.plus_seconds(RENEW_SECONDS) < cx.now)
    })?;
    if !is_due {
        return Ok(());
    }
    let Some(news) = call.record(|cx| Ok(news(cx)?))? else {
        return Ok(());
    };
    // Each message is announced only once, so refusing a stop for it cannot loop.
    if is_stop && answer.refusal.is_none() {
        answer.refusal = Some(news)
    } else {
        answer.context.push(format!("hcx: {news}"))
    }
    Ok(())
}

fn news(cx: &Context) -> Result<Option<String>> {
    let me = presence::check_in(cx)?;
    let unread = mail::own_unread(cx, &me)?;
    let Some(&newest) = unread.last().filter(|&&newest| Some(newest) > me.announced) else {
        return Ok(None);
    };
    let senders = unread
        .iter()
        .rev()
        .take(MAX_SENDERS_NAMED)
        .map(|&id| Ok(cx.tx.message(id)?.from));
    let senders = text::join(senders.collect::<Result<std::collections::BTreeSet<_>>>()?);
    cx.tx.save_member(&Member {
        announced: Some(newest),
        ..me
    })?;
    Ok(Some(format!(
        "You have unread mail from {senders}. Call {OWN_PREFIX}message_poll({{}})."
    )))
}
