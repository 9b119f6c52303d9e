//! Has snapshots taken of a mission's worktrees.

use super::distribute;
use crate::domain::{Code, Error, Mission, Result, Series, TreeRecord, Workplace};
use crate::engine::{Abort, Context};
use crate::protocol::Body;
pub use crate::protocol::queries::Moment;
use crate::protocol::queries::Observe;

/// A hook must answer within 8 seconds, and Codex gives a tool call 60.
const HOOK_SECONDS: u8 = 4;
const TOOL_SECONDS: u8 = 40;

/// The caller's worktree, if its client can take snapshots.
pub fn callers_workplace<'a>(cx: &Context<'a>) -> Option<&'a Workplace> {
    cx.caller.workplace.as_ref()
}

/// Whether the caller's client may be asked about this worktree. A client never reads a folder that only another
/// token has named.
pub fn can_reach(cx: &Context, tree: &TreeRecord) -> bool {
    let workplace = &tree.series.workplace;
    let is_named_by_caller = tree.token.as_ref() == cx.request.token_name();
    let is_reachable = |own: &Workplace| {
        own == workplace || own.machine == workplace.machine && is_named_by_caller
    };
    callers_workplace(cx).is_some_and(is_reachable)
}

/// The mission's worktrees, less its tasks' private copies.
pub fn lasting(cx: &Context, mission: &Mission) -> Result<Vec<TreeRecord>> {
    Ok(cx
        .tx
        .trees(mission.id)?
        .into_iter()
        .filter(|tree| !tree.is_copy)
        .collect())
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
    if let Some(failure) = take_snapshot(cx, mission, &mut tree, None, Moment::Now)? {
        warn_of_no_snapshots(cx, &tree, &failure);
    }
    Ok(tree)
}

/// Begins with the caller's own worktree, as a mission opens.
pub fn begin_here(cx: &Context, mission: &Mission) -> Result<(), Abort> {
    callers_workplace(cx).map_or(Ok(()), |workplace| begin(cx, mission, workplace).map(drop))
}

fn warn_of_no_snapshots(cx: &Context, tree: &TreeRecord, failure: &Error) {
    let root = tree.series.workplace.root.display();
    cx.warn(format!(
        "hcx has no snapshot of {root} yet, so evidence there is by `files` alone. {}",
        failure.message
    ));
}

/// Takes a snapshot, gives out the edits since the last one, and saves the record. Returns the failure, if the snapshot
/// could not be taken. Its edits then come with the next one.
///
/// Work can go on in a worktree that has never allowed a snapshot, unless a check protects files. So only then does
/// that count as a failure.
pub fn observe(
    cx: &Context,
    tree: &mut TreeRecord,
    moment: Moment,
) -> Result<Option<Error>, Abort> {
    if !can_reach(cx, tree) {
        return Ok(None);
    }
    let mission = cx.tx.mission(tree.series.mission)?;
    let last_seen = tree
        .seen_at
        .or(mission.account.started_at)
        .unwrap_or(cx.now);
    let failure = take_snapshot(cx, &mission, tree, Some(cx.now.0 - last_seen.0), moment)?;
    let protects_files = cx
        .settings
        .checks
        .values()
        .any(|check| !check.protects.is_empty());
    match failure {
        Some(failure) if !tree.has_snapshots() && !protects_files => {
            warn_of_no_snapshots(cx, tree, &failure);
            Ok(None)
        }
        failure => Ok(failure),
    }
}

fn take_snapshot(
    cx: &Context,
    mission: &Mission,
    tree: &mut TreeRecord,
    unseen_ms: Option<i64>,
    moment: Moment,
) -> Result<Option<Error>, Abort> {
    let answer = cx.need(Observe {
        series: tree.series.clone(),
        since: (tree.origin.clone(), tree.latest),
        unseen_ms,
        only_reverts: !mission.is_open(),
        moment,
        max_seconds: if matches!(cx.request.body, Body::Hook(_)) {
            HOOK_SECONDS
        } else {
            TOOL_SECONDS
        },
    })?;
    if answer.is_ok() || unseen_ms.is_none() {
        tree.seen_at = Some(cx.now);
    }
    // What was known of a mission when it ended stays as it is.
    if mission.is_open() {
        tree.failure = answer.as_ref().err().map(|failure| failure.message.clone());
    }
    if let Ok(observed) = &answer {
        distribute::distribute(cx, mission, tree, observed, moment)?;
    }
    cx.tx.save_tree(tree)?;
    Ok(answer.err())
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
