//! Checks a mission's whole worktree before it may be closed as completed.

use std::collections::BTreeSet;

use serde_json::json;

use super::{change_gate, run_checks};
use crate::config::Check;
use crate::domain::{
    ChangeSet, CheckRun, Code, Digest, EventKind, Mission, ProjectPath, Result, State, Task,
    TaskChanges, TreeRecord, text,
};
use crate::engine::{Abort, CommitMode, Context};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, diffs, worktrees};
use crate::protocol::ClientEffect;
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
        let failure = worktrees::observe(cx, &mut tree, Moment::Now)?;
        if tree.is_copy {
            diffs::update_tasks(cx, &tree, &tasks)?;
            if worktrees::can_reach(cx, &tree) {
                cx.afterwards(ClientEffect::EndLease {
                    series: tree.series.clone(),
                });
                // Without a last snapshot, the copy may be all that holds some work.
                if failure.is_none() {
                    cx.afterwards(ClientEffect::RemoveCopy {
                        copy: tree.series.workplace,
                    });
                }
            }
            continue;
        }
        // A workspace is often removed once its work has been merged.
        let is_gone = failure
            .as_ref()
            .is_some_and(|failure| failure.code == Code::StaleEvidence);
        let is_reached = worktrees::can_reach(cx, &tree) && failure.is_none();
        findings.has_snapshots |= is_reached && tree.has_snapshots();
        attempts::find_overwritten(cx, &tree, &tasks)?;
        if must_pass && !is_gone {
            worktrees::require_seen(cx, failure)?;
        }
        if must_pass && is_reached {
            require_nothing_wiped_out(cx, &tree, &tasks)?;
            change_gate::ask_at_close(cx, mission, &tree)?;
            findings
                .checks
                .extend(run_due_checks(cx, mission, &mut tree, &tasks)?);
        }
        if worktrees::can_reach(cx, &tree) {
            cx.afterwards(ClientEffect::EndLease {
                series: tree.series.clone(),
            });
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

/// The committed work that is gone, unless it was replaced by a later committed task.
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
    let mut all = ChangeSet::default();
    for (record, own) in records.iter().zip(&wiped) {
        let is_redone = |path: &ProjectPath| {
            let mut later = records
                .iter()
                .zip(&wiped)
                .filter(|(other, _)| other.worked_at >= record.worked_at);
            let is_accepted = |other: &TaskChanges| other.accepted.contains_key(path);
            later.any(|(other, theirs)| {
                (other.submitted.get(path).is_some() || is_accepted(other))
                    && theirs.get(path).is_none()
            })
        };
        all = ChangeSet::sum([
            &all.filtered(|path, _| own.get(path).is_none()),
            &own.filtered(|path, _| !is_redone(path)),
        ]);
    }
    Ok(all)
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
        let is_concerned =
            |check: &Check| !tree.has_snapshots() || check.is_concerned_by(net.paths());
        cx.settings.checks.get(name).is_some_and(is_concerned)
            && tree.passed.get(name) != Some(&digest)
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
        checks: run_checks::definitions(cx, &due)?,
        wait_seconds: cx.settings.check_wait_seconds,
        series: tree.has_snapshots().then(|| tree.series.clone()),
    })?;
    for output in checked.outputs {
        artifacts::adopt(cx, output, Some("text/plain"))?;
    }
    worktrees::require_seen(cx, worktrees::observe(cx, tree, Moment::AfterChecks)?)?;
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
    Err(run_checks::refusal(failure, &circumstances, &hint).into())
}
