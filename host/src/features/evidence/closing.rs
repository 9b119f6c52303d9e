//! Checks a mission's whole worktree before it may be closed as completed.

use std::collections::BTreeSet;

use serde_json::json;

use super::{change_gate, checking};
use crate::domain::{
    ChangeSet, CheckRun, Code, Digest, EventKind, Mission, Result, State, Task, TreeRecord, text,
};
use crate::engine::{Abort, CommitMode, Context};
use crate::features::artifacts;
use crate::features::changes::diffs;
use crate::features::changes::watching::{self, Moment};
use crate::protocol::queries::{Fingerprint, RunChecks};

/// What the close has found.
#[derive(Default)]
pub struct Findings {
    /// Whether any snapshot was taken.
    pub has_snapshots: bool,
    pub checks: Vec<CheckRun>,
    pub unowned: ChangeSet,
}

/// Records each worktree a last time. With `must_pass`, this also refuses one that is not fit to be called done.
pub fn examine(cx: &Context, mission: &Mission, must_pass: bool) -> Result<Findings, Abort> {
    let mut findings = Findings::default();
    let trees = cx.tx.trees(mission.id)?;
    let tasks = if trees.is_empty() {
        vec![]
    } else {
        cx.tx.tasks_after(mission.id, None, u32::MAX)?
    };
    for mut tree in trees {
        let failure = watching::observe(cx, &mut tree, Moment::Now)?;
        // A workspace is often removed once its work has been merged.
        let is_gone = failure
            .as_ref()
            .is_some_and(|failure| failure.code == Code::StaleEvidence);
        let is_reached = watching::can_reach(cx, &tree) && failure.is_none();
        findings.has_snapshots |= is_reached && tree.has_snapshots();
        if must_pass && !is_gone {
            watching::require_seen(cx, failure)?;
        }
        if must_pass && is_reached {
            require_nothing_wiped_out(cx, &tree, &tasks)?;
            change_gate::ask_at_close(cx, mission, &tree)?;
            findings
                .checks
                .extend(run_due_checks(cx, mission, &mut tree, &tasks)?);
        }
        diffs::update_tasks(cx, &tree, &tasks)?;
        diffs::update_tree(cx, &mut tree)?;
        findings.unowned = ChangeSet::sum([&findings.unowned, &unowned(cx, &tree, &tasks)?]);
    }
    Ok(findings)
}

/// The changes that are not as any committed task left them.
pub fn unowned(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<ChangeSet> {
    let committed = tasks.iter().filter(|task| task.state() == State::Committed);
    let records = committed
        .map(|task| cx.tx.task_changes(task.id))
        .collect::<Result<Vec<_>>>()?;
    Ok(tree.net().filtered(|path, change| {
        let mut reviewed = records
            .iter()
            .flat_map(|record| [record.net.get(path), record.in_main_tree.get(path)])
            .flatten();
        !reviewed.any(|theirs| theirs.after == change.after)
    }))
}

/// The committed work that has been put back as it was, other than by a later committed task.
pub fn wiped_out(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<ChangeSet> {
    let committed = tasks.iter().filter(|task| task.state() == State::Committed);
    let mut records = committed
        .map(|task| cx.tx.task_changes(task.id))
        .collect::<Result<Vec<_>>>()?;
    records.retain(|record| record.workplace() == Some(&tree.series.workplace));
    let wiped: Vec<_> = records
        .iter()
        .map(|record| record.wiped_out(tree))
        .collect();
    Ok(ChangeSet::sum(&wiped).filtered(|path, change| {
        let mut reviewed = records.iter().filter_map(|record| record.net.get(path));
        !reviewed.any(|theirs| theirs.after == change.before)
    }))
}

fn require_nothing_wiped_out(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<()> {
    let wiped = wiped_out(cx, tree, tasks)?;
    if wiped.is_empty() {
        return Ok(());
    }
    let message = format!(
        "The committed changes to {} are no longer there.",
        text::some_of(wiped.paths())
    );
    Code::StaleEvidence.refuse(
        message,
        format!(
            "Allocate a task to redo them, or ask the user to run `hcx accept {} PATH`.",
            tree.series.mission
        ),
    )
}

/// The checks that this worktree must pass, and has not passed as it is now.
pub fn due_checks(cx: &Context, tree: &TreeRecord, tasks: &[Task]) -> Result<BTreeSet<String>> {
    let net = tree.net();
    let mut due = BTreeSet::new();
    // Without snapshots, anything may have changed.
    if !net.is_empty() || !tree.has_snapshots() {
        due.extend(cx.settings.required_checks());
    }
    for task in tasks.iter().filter(|task| task.state() == State::Committed) {
        let candidate = task.progress.candidate.as_ref();
        if candidate.and_then(|it| it.workplace.as_ref()) == Some(&tree.series.workplace) {
            due.extend(task.checks.iter().cloned());
        }
    }
    let digest = net.digest();
    // A check that the user has since taken out of the settings is no longer asked for.
    due.retain(|name| {
        cx.settings.checks.contains_key(name) && tree.passed.get(name) != Some(&digest)
    });
    Ok(due)
}

fn run_due_checks(
    cx: &Context,
    mission: &Mission,
    tree: &mut TreeRecord,
    tasks: &[Task],
) -> Result<Vec<CheckRun>, Abort> {
    let due = due_checks(cx, tree, tasks)?;
    if due.is_empty() {
        return Ok(vec![]);
    }
    let checked = cx.need(RunChecks {
        run: Digest::of(
            json!([
                tree.origin,
                tree.closing_runs,
                tree.edited_outside_checks_at,
                tasks.len()
            ])
            .to_string(),
        ),
        files: Fingerprint {
            workplace: tree.series.workplace.clone(),
            paths: vec![],
            again: false,
        },
        checks: checking::definitions(cx, &due)?,
        wait_seconds: cx.settings.check_wait_seconds,
        series: tree.has_snapshots().then(|| tree.series.clone()),
    })?;
    for output in checked.outputs {
        artifacts::adopt(cx, output, Some("text/plain"))?;
    }
    watching::require_seen(cx, watching::observe(cx, tree, Moment::AfterChecks)?)?;
    let Some(failure) = checked.evidence.failure() else {
        tree.note_pass(&due, checked.started_at.unwrap_or_default());
        cx.tx.save_tree(tree)?;
        return Ok(checked.evidence.checks);
    };

    tree.closing_runs += 1;
    cx.tx.save_tree(tree)?;
    cx.log(
        mission.id,
        EventKind::CheckFailed,
        json!({ "text": failure.name, "output": failure.output }),
    )?;
    cx.set_commit_mode(CommitMode::Always);
    let unowned = unowned(cx, tree, tasks)?;
    let circumstances = if unowned.is_empty() {
        String::new()
    } else {
        format!(
            " Changed by no committed task: {}.",
            text::some_of(unowned.paths())
        )
    };
    let hint = format!(
        "{0} stays open. Allocate a task to fix it, or ask the user to run `hcx mission close {0}`.",
        mission.id
    );
    Err(checking::refusal(failure, &circumstances, &hint).into())
}
