//! Points the person to the inbox, at the moment when Codex hands back to them.

use super::listing;
use crate::domain::{HookKind, HookVerdict};
use crate::engine::{Abort, Call, catch};
use crate::protocol::HookCall;

const MAX_TITLES: usize = 3;

/// A failure here changes no verdict.
pub fn attend(call: &Call, hook: &HookCall, verdict: &mut HookVerdict) -> Result<(), Abort> {
    let ends_its_turn =
        matches!(hook.event.kind, HookKind::Stop { .. }) && verdict.refusal.is_none();
    // None of these leaves an event in the log: a director that has stopped or gone, and a limit that has been reached.
    let has_gone = matches!(hook.event.kind, HookKind::SessionEnd);
    if (ends_its_turn || has_gone) && hook.marked || !verdict.notices.is_empty() {
        call.service.has_news.set(true);
    }
    if !(ends_its_turn && hook.marked && hook.event.is_root()) {
        return Ok(());
    }
    let items = catch(call.read(|cx| Ok(listing::of_work(cx)?)))?.unwrap_or_default();
    if !items.is_empty() {
        let titles: Vec<_> = items
            .iter()
            .take(MAX_TITLES)
            .map(|item| item.title.as_str())
            .collect();
        verdict
            .notices
            .push(format!("{}. See `hcx inbox`.", titles.join(". ")));
    }
    Ok(())
}
