//! Takes snapshots and makes diffs for the ledger.

use std::time::Duration;

use crate::client::machine::Machine;
use crate::client::snapshots::{Snapshots, make_patch};
use crate::config::Project;
use crate::domain::{Code, Diff, Result, Series, Stored, Workplace};
use crate::protocol::queries::{LocateWorkspaces, MakeDiffs, Observe, Observed};

/// An answer must stay within the limit on the values in one request.
const MAX_EDITS: usize = 20_000;
const CUT_NOTICE: &[u8] = b"\n# The rest is left out: this diff is over the artifact limit.\n";

impl Machine {
    pub fn snapshots(&self, series: &Series) -> Result<Snapshots> {
        self.require_own(&series.workplace)?;
        Ok(Snapshots::of(&self.environment.home, &self.scope, series))
    }
}

pub fn observe(query: &Observe, machine: &Machine) -> Result<Observed> {
    let snapshots = machine.snapshots(&query.series)?;
    if query.since.is_some() && !snapshots.exist() {
        return Ok(Observed {
            origin: String::new(),
            latest: 0,
            intervals: vec![],
        });
    }
    let state = snapshots.take(Duration::from_secs(query.max_seconds.into()))?;
    let seen = query.since.unwrap_or(state.latest);
    let intervals = (seen..state.latest)
        .map(|last| snapshots.interval(last + 1))
        .collect::<Result<Vec<_>>>()?;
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
        origin: state.origin,
        latest: state.latest,
        intervals,
    })
}

pub fn make_diffs(query: &MakeDiffs, machine: &Machine) -> Result<Vec<(Diff, Stored)>> {
    // A diff needs only the snapshots, so it can still be made once its worktree is gone.
    let snapshots = Snapshots::of(&machine.environment.home, &machine.scope, &query.series);
    let max_bytes = machine.environment.max_artifact_bytes as usize;
    let mut diffs = Vec::new();
    for changes in &query.sets {
        let mut patch = make_patch(&snapshots, changes)?;
        if patch.text.len() > max_bytes {
            patch
                .text
                .truncate(max_bytes.saturating_sub(CUT_NOTICE.len()));
            patch.text.extend(CUT_NOTICE);
        }
        let stored = machine.keep(machine.stage("The diff", &patch.text[..])?)?;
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
