//! Takes snapshots and makes diffs for the ledger.

use std::time::Duration;

use crate::client::machine::Machine;
use crate::client::snapshots::{Author, Leased, Plan, Purpose, REVERT_TIME, Record, make_patch};
use crate::config::Project;
use crate::domain::{Code, Diff, Interval, Result, Series, Stored, Workplace, text};
use crate::os::clock;
use crate::protocol::queries::{
    FindMissing, LocateWorkspaces, MakeDiffs, Observe, Observed, TakeOut, TakenOut,
};

/// An answer must stay within the limit on the values in one request.
const MAX_EDITS: usize = 20_000;

impl Machine {
    pub fn snapshots(&self, series: &Series) -> Result<Leased> {
        self.require_own(&series.workplace)?;
        Ok(Leased::of(&self.environment.home, &self.scope, series))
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
    let leased = machine.snapshots(&query.series)?;
    if query.only_reverts {
        leased.require_held()?;
    }
    let mut locked = leased
        .store
        .lock(Duration::from_secs(query.max_seconds.into()))?;
    let is_alone = last_seen.is_none() && !leased.store.has_mission_under_way()?;
    let taken = locked.take(if is_alone {
        Purpose::Start
    } else {
        Purpose::Mission
    })?;
    if !query.only_reverts {
        leased.renew(&taken)?;
    }
    let (origin, seen) = &query.since;
    let intervals: Vec<_> = if *origin == taken.origin {
        let unseen = (*seen..taken.number()).map(|last| last + 1);
        let mut intervals = Vec::new();
        for number in
            unseen.filter(|number| !query.only_reverts || taken.reverts().contains(number))
        {
            let Record {
                mut interval,
                author,
                ..
            } = leased.store.record(number)?;
            // To this mission, another's revert is an edit like any other.
            interval
                .revert
                .take_if(|_| author.is_some_and(|author| author != Author::Mission(leased.key)));
            let is_of_interest =
                interval.revert.is_some() || !query.only_reverts && !interval.edits.is_empty();
            intervals.extend(is_of_interest.then_some(interval));
        }
        intervals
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
        origin: taken.origin.clone(),
        intervals,
    })
}

pub fn take_out(query: &TakeOut, machine: &Machine) -> Result<TakenOut> {
    const HINT: &str = "Nothing was touched. Name the other files to revert only those.";
    let leased = machine.snapshots(&query.series)?;
    leased.require_held()?;
    let mut locked = leased.store.lock(REVERT_TIME)?;
    let now = locked.take(Purpose::Mission)?;
    let Plan {
        changes,
        conflicts,
        missing,
    } = locked.plan(&now, std::slice::from_ref(&query.changes), false)?;
    if !missing.is_empty() {
        return Code::NotFound.refuse(
            format!(
                "hcx has no copy of the bytes of {}.",
                text::some_of(missing)
            ),
            HINT,
        );
    }
    if !conflicts.is_empty() {
        return Code::Conflict.refuse(
            format!(
                "Later edits conflict with this in {}.",
                text::some_of(conflicts)
            ),
            HINT,
        );
    }
    if !changes.is_empty() {
        locked.revert(
            now,
            &changes,
            Author::Mission(leased.key),
            Some(query.revert.clone()),
        )?;
    }
    Ok(TakenOut {
        files: changes.paths().cloned().collect(),
        has_rolled_back: leased.store.take_news_of_rollback(),
    })
}

pub fn find_missing(query: &FindMissing, machine: &Machine) -> Result<Vec<bool>> {
    machine
        .snapshots(&query.series)?
        .store
        .find_missing(&query.changes, Duration::from_secs(30))
}

pub fn make_diffs(query: &MakeDiffs, machine: &Machine) -> Result<Vec<(Diff, Stored)>> {
    // A diff needs only the snapshots, so it can still be made once its worktree is gone.
    let leased = Leased::of(&machine.environment.home, &machine.scope, &query.series);
    leased.require_held()?;
    let max_bytes = machine.environment.max_artifact_bytes as usize;
    let mut diffs = Vec::new();
    for changes in &query.sets {
        let patch = make_patch(&leased.store, changes)?;
        let shared = patch.for_the_ledger(max_bytes);
        let stored =
            machine.keep(machine.stage("The diff", shared.as_deref().unwrap_or(&patch.text))?)?;
        if shared.is_some() {
            leased.keep_true_patch(stored.sha256, &patch.text)?;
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
