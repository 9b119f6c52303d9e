//! Takes snapshots and makes diffs for the ledger.

use std::time::Duration;

use crate::client::machine::Machine;
use crate::client::snapshots::{Snapshots, make_patch};
use crate::config::Project;
use crate::domain::{Code, Diff, Interval, Result, Series, Stored, Workplace};
use crate::os::clock;
use crate::protocol::queries::{
    FindMissing, LocateWorkspaces, MakeDiffs, Observe, Observed, TakeOut, TakenOut,
};

/// An answer must stay within the limit on the values in one request.
const MAX_EDITS: usize = 20_000;

impl Machine {
    pub fn snapshots(&self, series: &Series) -> Result<Snapshots> {
        self.require_own(&series.workplace)?;
        Ok(Snapshots::of(&self.environment.home, &self.scope, series))
    }
}

pub fn observe(query: &Observe, machine: &Machine) -> Result<Observed> {
    // The two machines' clocks may differ, so the ledger gives a span and not a time.
    let last_seen = query.unseen_ms.map(|span| {
        clock::now()
            .0
            .saturating_sub(span)
            .saturating_mul(1_000_000)
    });
    let snapshots = machine.snapshots(&query.series)?;
    if query.only_reverts && !snapshots.exist() {
        return Err(Snapshots::gone());
    }
    let taken = snapshots.take(Duration::from_secs(query.max_seconds.into()))?;
    let (origin, seen) = &query.since;
    let intervals: Vec<_> = if *origin == taken.origin {
        let unseen = (*seen..taken.number()).map(|last| last + 1);
        unseen
            .filter(|number| !query.only_reverts || taken.reverts().contains(number))
            .map(|number| snapshots.interval(number))
            .collect::<Result<_>>()?
    } else {
        let edits = last_seen
            .filter(|_| !query.only_reverts)
            .map(|moment| taken.changed_since(moment));
        edits
            .map(|edits| Interval {
                number: taken.number(),
                during_check: false,
                edits,
                revert: None,
            })
            .into_iter()
            .collect()
    };
    if intervals
        .iter()
        .map(|interval| interval.edits.len())
        .sum::<usize>()
        > MAX_EDITS
    {
        return Code::TooLarge.refuse(
            format!("Over {MAX_EDITS} files changed at once."),
            "The user can review and close this mission from their own terminal.",
        );
    }
    Ok(Observed {
        latest: taken.number(),
        origin: taken.origin,
        intervals,
    })
}

pub fn take_out(query: &TakeOut, machine: &Machine) -> Result<TakenOut> {
    let snapshots = machine.snapshots(&query.series)?;
    let files = snapshots.revert(&query.changes, query.revert)?;
    Ok(TakenOut {
        files,
        has_rolled_back: snapshots.take_news_of_rollback(),
    })
}

pub fn find_missing(query: &FindMissing, machine: &Machine) -> Result<Vec<bool>> {
    machine
        .snapshots(&query.series)?
        .find_missing(&query.changes, Duration::from_secs(30))
}

pub fn make_diffs(query: &MakeDiffs, machine: &Machine) -> Result<Vec<(Diff, Stored)>> {
    // A diff needs only the snapshots, so it can still be made once its worktree is gone.
    let snapshots = Snapshots::of(&machine.environment.home, &machine.scope, &query.series);
    let max_bytes = machine.environment.max_artifact_bytes as usize;
    let mut diffs = Vec::new();
    for changes in &query.sets {
        let patch = make_patch(&snapshots, changes)?;
        let shared = patch.for_the_ledger(max_bytes);
        let stored =
            machine.keep(machine.stage("The diff", shared.as_deref().unwrap_or(&patch.text))?)?;
        if shared.is_some() {
            snapshots.keep_true_patch(stored.sha256, &patch.text)?;
        }
        diffs.push((
            Diff {
                of: changes.digest(),
                artifact: stored.sha256,
                lines: patch.lines,
            },
            stored,
        ));
    }
    Ok(diffs)
}

pub fn locate_workspaces(query: &LocateWorkspaces, machine: &Machine) -> Result<Vec<Workplace>> {
    let locate = |written: &String| match Project::find(&machine.project.cwd.join(written)) {
        Ok(found)
            if found.cwd == found.root && found.main_root() == machine.project.main_root() =>
        {
            Ok(Workplace {
                root: found.root,
                ..machine.workplace()
            })
        }
        _ => Code::InvalidArgument.refuse(
            format!("workspace: {written:?} is not the top of a worktree of this repository."),
            "Make one with `git worktree add`, or leave workspace out.",
        ),
    };
    query.paths.iter().map(locate).collect()
}
