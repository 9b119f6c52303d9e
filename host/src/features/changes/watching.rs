//! Has snapshots taken of a mission's worktrees.

use super::distribute;
use crate::domain::{ChangeSet, Code, Error, Mission, Result, Series, TreeRecord, Workplace};
use crate::engine::{Abort, Context};
use crate::protocol::queries::Observe;
use crate::protocol::{Body, WireVersion};

/// A hook must answer within 8 seconds, and Codex gives a tool call 60.
const HOOK_SECONDS: u8 = 4;
const TOOL_SECONDS: u8 = 40;

/// Two snapshots in one request need two queries, and this tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Now,
    AfterChecks,
}

/// The caller's worktree, if its client can take snapshots.
pub fn callers_workplace<'a>(cx: &Context<'a>) -> Option<&'a Workplace> {
    cx.caller
        .workplace
        .as_ref()
        .filter(|_| cx.request.wire > WireVersion::V1)
}

/// Whether the caller's client may be asked about this worktree. A client never reads a folder that only another
/// token has named.
pub fn can_reach(cx: &Context, tree: &TreeRecord) -> bool {
    let workplace = &tree.series.workplace;
    let is_named_by_caller = tree.token.as_ref() == cx.request.token_name();
    let is_reachable = |own: &Workplace| {
        own == workplace || own.machine == workplace.machine && is_named_by_caller
    };
    tree.unwatched.is_none() && callers_workplace(cx).is_some_and(is_reachable)
}

fn query(cx: &Context, tree: &TreeRecord, since: Option<u32>, moment: Moment) -> Observe {
    let max_seconds = if matches!(cx.request.body, Body::Hook(_)) {
        HOOK_SECONDS
    } else {
        TOOL_SECONDS
    };
    Observe {
        series: tree.series.clone(),
        since,
        again: moment == Moment::AfterChecks,
        max_seconds,
    }
}

/// The record of a worktree on the caller's machine. If the mission has none yet, this takes its first snapshot.
pub fn begin(cx: &Context, mission: &Mission, workplace: &Workplace) -> Result<TreeRecord, Abort> {
    if let Some(tree) = cx.tx.tree(mission.id, workplace)? {
        return Ok(tree);
    }
    let series = Series {
        workplace: workplace.clone(),
        mission: mission.id,
        key: mission.request,
    };
    let mut tree = TreeRecord::new(series, cx.request.token_name().cloned());
    match cx.need(query(cx, &tree, None, Moment::Now))? {
        Ok(observed) => {
            tree.origin = observed.origin;
            tree.latest = observed.latest;
        }
        Err(refusal) => stop_watching(cx, &mut tree, refusal.message),
    }
    cx.tx.save_tree(&tree)?;
    Ok(tree)
}

/// Begins with the caller's own worktree, as a mission opens.
pub fn begin_here(cx: &Context, mission: &Mission) -> Result<(), Abort> {
    callers_workplace(cx).map_or(Ok(()), |workplace| begin(cx, mission, workplace).map(drop))
}

fn stop_watching(cx: &Context, tree: &mut TreeRecord, cause: String) {
    cx.warn(format!(
        "hcx takes no snapshots of {}, so evidence there is by `files` alone. {cause}",
        tree.series.workplace.root.display()
    ));
    tree.unwatched = Some(cause);
    tree.present.clear();
}

/// Takes a snapshot, gives out the edits since the last one, and saves the record. Returns the failure, if the snapshot
/// could not be taken. Its edits then come with the next one.
pub fn observe(
    cx: &Context,
    tree: &mut TreeRecord,
    moment: Moment,
) -> Result<Option<Error>, Abort> {
    observe_without(cx, tree, moment, &ChangeSet::default())
}

/// Like [`observe`], just after hcx itself has made some changes for the person. No task answers for those.
pub fn observe_without(
    cx: &Context,
    tree: &mut TreeRecord,
    moment: Moment,
    by_hcx: &ChangeSet,
) -> Result<Option<Error>, Abort> {
    if !can_reach(cx, tree) {
        return Ok(None);
    }
    let observed = match cx.need(query(cx, tree, Some(tree.latest), moment))? {
        Ok(observed) => observed,
        Err(failure) => return Ok(Some(failure)),
    };
    if observed.origin == tree.origin {
        distribute::distribute(cx, tree, &observed.intervals, by_hcx)?;
    } else {
        stop_watching(cx, tree, "Its earlier snapshots are gone.".into());
    }
    cx.tx.save_tree(tree)?;
    Ok(None)
}

/// A failed snapshot must not let work pass unseen. Only the operator may go on without it.
pub fn require_seen(cx: &Context, failure: Option<Error>) -> Result<()> {
    let Some(failure) = failure else {
        return Ok(());
    };
    let message = format!(
        "hcx cannot see what changed in the worktree. {}",
        failure.message
    );
    if cx.is_operator() {
        cx.warn(message);
        return Ok(());
    }
    // A missing git is `not_found`, which a caller would take to be about its task.
    let code = if failure.code == Code::NotFound {
        Code::StorageError
    } else {
        failure.code
    };
    code.refuse(message, failure.hint)
}
