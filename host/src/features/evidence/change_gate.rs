//! Asks the change policies whether what has changed may stand.

use crate::domain::{
    Acceptances, Attribution, ChangeSet, Mission, Patterns, ProjectPath, Result, Step, Task,
    TreeRecord,
};
use crate::engine::Context;
use crate::features::changes::attempts;
use crate::features::gates;
use crate::policy::Request;
use crate::policy::v1::change_gate;

/// Refuses a result whose changes a policy denies.
pub fn ask_for_task(cx: &Context, step: Step, mission: &Mission, task: &Task) -> Result<()> {
    let Some(request) = request_for_task(cx, step, task)? else {
        return Ok(());
    };
    if gates::ask_noting_approval(cx, request, Some(mission), Some(task))?
        && let Some(mut tree) = attempts::tree_of(cx, task)?
    {
        // The close, and the review of a task above this one, do not ask about these versions again.
        tree.approve(&cx.tx.task_changes(task.id)?.net);
        cx.tx.save_tree(&tree)?;
    }
    Ok(())
}

/// Tells a worker what its review would hold against it. Returns whether there is anything.
pub fn forewarn(cx: &Context, mission: &Mission, task: &Task) -> Result<bool> {
    let Some(request) = request_for_task(cx, Step::Submit, task)? else {
        return Ok(false);
    };
    let ruling = gates::rule_unrecorded(cx, &request, &cx.me()?, Some(mission), Some(task))?;
    let warnings = ruling.warnings.into_iter().map(|warning| warning.message);
    let objections: Vec<_> = ruling
        .denial
        .map(|denial| denial.message)
        .into_iter()
        .chain(warnings)
        .collect();
    objections.iter().for_each(|objection| cx.warn(objection));
    Ok(!objections.is_empty())
}

/// The task's changes to files that a check protects, which the operator has not accepted.
pub fn protected_changes(cx: &Context, task: &Task) -> Result<Vec<String>> {
    let Some(Request::Change(request)) = request_for_task(cx, Step::Verify, task)? else {
        return Ok(vec![]);
    };
    let is_open = |change: &change_gate::Change| {
        change.protected_by.is_some() && change.accepted_by.as_deref() != Some("operator")
    };
    Ok(request
        .changes
        .into_iter()
        .filter(is_open)
        .map(|change| change.path)
        .collect())
}

pub fn ask_at_close(cx: &Context, mission: &Mission, tree: &TreeRecord) -> Result<()> {
    let changes = describe(
        cx,
        &tree.net(),
        tree,
        &Acceptances::new(),
        ProjectPath::to_string,
    )?;
    if changes.is_empty() {
        return Ok(());
    }
    gates::ask(
        cx,
        Request::Change(change_gate::Request {
            step: Step::Close.to_string(),
            changes,
        }),
        Some(mission),
        None,
    )
}

/// None if there is nothing to judge.
fn request_for_task(cx: &Context, step: Step, task: &Task) -> Result<Option<Request>> {
    let record = cx.tx.task_changes(task.id)?;
    let mut changes = Vec::new();
    if let Some(tree) = attempts::tree_of(cx, task)? {
        changes = describe(
            cx,
            &record.net,
            &tree,
            &record.accepted,
            ProjectPath::to_string,
        )?;
    }
    if let Some(main) = attempts::main_tree_of(cx, task)? {
        let absolute = |path: &ProjectPath| {
            main.series
                .workplace
                .root
                .join(path.as_str())
                .display()
                .to_string()
        };
        changes.extend(describe(
            cx,
            &record.in_main_tree,
            &main,
            &record.accepted,
            absolute,
        )?);
    }
    Ok((!changes.is_empty()).then(|| {
        Request::Change(change_gate::Request {
            step: step.to_string(),
            changes,
        })
    }))
}

fn describe(
    cx: &Context,
    changes: &ChangeSet,
    tree: &TreeRecord,
    by_parent: &Acceptances,
    spell: impl Fn(&ProjectPath) -> String,
) -> Result<Vec<change_gate::Change>> {
    let protections = protections(cx)?;
    let described = changes.iter().map(|(path, change)| {
        let is_in = |acceptances: &Acceptances| {
            acceptances
                .get(path)
                .is_some_and(|accepted| accepted.version == change.after)
        };
        let accepted_by = if is_in(&tree.accepted) {
            Some("operator")
        } else {
            is_in(by_parent).then_some("parent")
        };
        change_gate::Change {
            path: spell(path),
            kind: change.kind().to_string(),
            uncertain: change.is_uncertain(),
            shared: change.attribution == Attribution::Shared,
            protected_by: protections
                .iter()
                .find(|(_, patterns)| patterns.matches(path.as_str()))
                .map(|(name, _)| name.to_string()),
            accepted_by: accepted_by.map(String::from),
            approved: is_in(&tree.approved),
        }
    });
    Ok(described.collect())
}

/// Each check's name, with the files that it protects.
pub fn protections<'a>(cx: &Context<'a>) -> Result<Vec<(&'a String, Patterns)>> {
    cx.settings
        .checks
        .iter()
        .map(|(name, check)| Ok((name, check.protected(name)?)))
        .collect()
}
