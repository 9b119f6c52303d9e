//! Follows an approved patch into the worktree, so that the person is not asked about the same change at review.
//!
//! An approval covers only what the patch made of a file. If the file had been changed without approval before, or is
//! changed again afterwards, the review asks.

use crate::domain::{Agent, ApprovedCall, Execution, HookEvent, ProjectPath, Result, TreeRecord};
use crate::engine::{Abort, Context};
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, worktrees};

fn tree_of(cx: &Context, me: &Agent) -> Result<Option<TreeRecord>> {
    match (me.task(), me.mission, worktrees::callers_workplace(cx)) {
        (Some(task), ..) => attempts::tree_of(cx, &cx.tx.task(task)?),
        (None, Some(mission), Some(workplace)) if cx.tx.mission(mission)?.is_open() => {
            cx.tx.tree(mission, workplace)
        }
        _ => Ok(None),
    }
}

/// Takes a snapshot of the caller's worktree. None if that cannot be done.
fn snapshot(cx: &Context, me: &Agent) -> Result<Option<TreeRecord>, Abort> {
    let Some(mut tree) = tree_of(cx, me)?.filter(|tree| worktrees::can_reach(cx, tree)) else {
        return Ok(None);
    };
    let failure = worktrees::observe(cx, &mut tree, Moment::Now)?;
    Ok(failure.is_none().then_some(tree))
}

/// Those of the files that have no unapproved change, just before a patch edits them.
pub fn clean_files(cx: &Context, edits: &[String]) -> Result<Vec<String>, Abort> {
    let Some(tree) = snapshot(cx, &cx.me()?)? else {
        return Ok(vec![]);
    };
    let is_unapproved = |path: &ProjectPath, after: &Option<_>| {
        tree.approved
            .get(path)
            .is_none_or(|it| it.version != *after)
    };
    let dirty = tree
        .changes
        .filtered(|path, change| is_unapproved(path, &change.after));
    Ok(edits
        .iter()
        .filter(|edit| !dirty.paths().any(|path| path.as_str() == *edit))
        .cloned()
        .collect())
}

/// Whether an approved patch has run since the thread's last event. The patch inside a shell call, and a second delivery
/// of the same call, both come before it has.
pub fn is_due(me: &Agent, event: &HookEvent) -> bool {
    let is_same_call = event.tool_call().is_some_and(|tool| {
        tool.execution != Execution::Normal || me.hook_state.was_denied(tool.fingerprint).is_some()
    });
    !is_same_call
        && me
            .hook_state
            .approved_call
            .as_ref()
            .is_some_and(|call| !call.clean.is_empty())
}

/// Marks the files' present versions as approved.
pub fn record(cx: &Context) -> Result<(), Abort> {
    let mut me = cx.me()?;
    let ApprovedCall { clean, .. } = me.hook_state.approved_call.take().unwrap_or_default();
    cx.tx.save_agent(&me)?;
    let Some(mut tree) = snapshot(cx, &me)? else {
        return Ok(());
    };
    let patched = tree
        .changes
        .filtered(|path, _| clean.iter().any(|edit| edit == path.as_str()));
    tree.approve(&patched);
    Ok(cx.tx.save_tree(&tree)?)
}
