//! `hcx run --isolate`: the session works in a private copy, which lands only once the checks have passed on the merged files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::account::{Account, Outcome};
use super::turns::Runner;
use super::verdict;
use crate::client::copies;
use crate::client::machine::Machine;
use crate::client::snapshots::Snapshots;
use crate::domain::text::some_of;
use crate::domain::{COPIES_FOLDER, Code, Digest, Error, Result};
use crate::os::random;

/// How often the checks are run while the person goes on saving files.
const MAX_MERGES: usize = 3;

/// Moves this process into `resumed`, or else into a new copy.
pub fn enter(machine: &Machine, resumed: Option<&Path>) -> Result<()> {
    let project = &machine.project;
    let copy: PathBuf = match resumed {
        Some(copy) => copy.into(),
        None => project
            .root
            .join(COPIES_FOLDER)
            .join(format!("run-{}", &random::word()?[..6])),
    };
    if resumed.is_none() {
        copies::make(machine, &project.root, &copy, Duration::MAX)
            .inspect_err(|_| _ = copies::remove(&machine.environment.home, &copy))?;
    }
    let folder = copy.join(
        project
            .cwd
            .strip_prefix(&project.root)
            .unwrap_or(Path::new("")),
    );
    std::env::set_current_dir(&folder).map_err(|cause| Error::storage(&folder, cause))
}

/// Stands in for [`verdict::conclude`]. A copy that does not land is kept for a resume, unless `discards`.
pub fn conclude(runner: &Runner, main: &Path, discards: bool, account: &mut Account) -> Result<()> {
    let copy = &runner.history.store;
    let merged = merge(runner, &Snapshots::of(&runner.history.home, main), account);
    let has_landed = merged.is_ok() && account.outcome == Outcome::Done;
    let never_began = account.session_id.is_none() && runner.orders.thread.is_none();
    if discards || never_began || has_landed {
        copies::remove(&runner.history.home, &copy.root)?;
        if let Some(id) = account.session_id.filter(|_| !has_landed) {
            account
                .notes
                .push("Nothing was merged, and the copy is gone.".into());
            account.next_step = Some(format!("`hcx diff {id}` shows its work."));
        }
    } else {
        account.notes.push(format!(
            "Nothing was merged. The work is in {}.",
            copy.root.strip_prefix(main).unwrap_or(&copy.root).display()
        ));
    }
    merged
}

fn merge(runner: &Runner, original: &Snapshots, account: &mut Account) -> Result<()> {
    let (copy, key) = (&runner.history.store, Digest::default());
    // This output may go to a file in the project, and each line would then be a change that the checks have not seen.
    runner.progress.say("merging and checking");
    runner.progress.is_muted.set(true);
    for _ in 0..MAX_MERGES {
        if account.outcome == Outcome::Done {
            let conflicts = some_of(copy.update_from(original, key, None)?.conflicts);
            if !conflicts.is_empty() {
                account.end(
                    Outcome::NeedsPerson,
                    Code::Conflict.error(
                        format!("Your edits conflict with the run's in {conflicts}."),
                        "`hcx run --resume 'Resolve the conflict markers'` has the agent do it.",
                    ),
                );
            }
        }
        verdict::conclude(runner, account)?;
        if account.outcome != Outcome::Done {
            return Ok(());
        }
        if copy.land_in(
            original,
            &copy.outgoing()?,
            !runner.checks.is_empty(),
            &[],
            key,
            None,
        )? {
            return Ok(());
        }
    }
    account.end(
        Outcome::NeedsPerson,
        Code::Conflict.error(
            "Your files kept changing while the checks ran.",
            "`hcx run --resume` tries again.",
        ),
    );
    Ok(())
}
