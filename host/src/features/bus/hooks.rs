//! Tells a thread that it has mail. The mail itself stays unread until a poll shows it.

use super::{delivery, identity, mail, presence, worker_calls};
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
        worker_calls::bind_worker_thread(cx)
    })
}

fn is_roots_stop(event: &HookEvent) -> bool {
    matches!(event.kind, HookKind::Stop { .. }) && event.is_root()
}

/// Whether [`announce`] has anything to do at this event.
pub fn has_news(cx: &Context, event: &HookEvent) -> Result<bool> {
    let can_listen = match &event.kind {
        HookKind::RootPrompt | HookKind::ChildPrompt { .. } => true,
        HookKind::BeforeTool(tool) => tool.execution != Execution::DryRun,
        _ => is_roots_stop(event),
    };
    if !can_listen || event.calls_own_tool("message_poll") {
        return Ok(false);
    }
    let me = identity::own_member(cx)?;
    Ok(mail::own_unread(cx, &me)?.last() > me.announced.as_ref()
        || me.seen_at.plus_seconds(RENEW_SECONDS) < cx.now
        || !delivery::newly_dead(cx)?.is_empty())
}

/// `is_refused` says whether another feature has refused the event.
pub fn announce(cx: &Context, event: &HookEvent, is_refused: bool) -> Result<HookVerdict> {
    delivery::reap(cx)?;
    Ok(match news(cx)? {
        // Each message is announced only once, so refusing a stop for it cannot loop.
        Some(news) if is_roots_stop(event) && !is_refused => HookVerdict::refuse(news),
        news => HookVerdict::with_context(news.map(|news| format!("hcx: {news}"))),
    })
}

fn news(cx: &Context) -> Result<Option<String>> {
    let own_prefix = cx.conventions().own_prefix;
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
        "You have unread mail from {senders}. Call {own_prefix}message_poll({{}})."
    )))
}
