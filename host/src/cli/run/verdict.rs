//! hcx's own finding about a run's final files.

use super::account::{Account, Outcome};
use super::turns::Runner;
use crate::cli::changes::session_report::SessionReport;
use crate::cli::sessions::undo;
use crate::client::Client;
use crate::client::checks::launch::{self, Ran};
use crate::client::checks::verdicts::Verdicts;
use crate::client::history::COMMAND_TIME;
use crate::config::Check;
use crate::domain::text::{join, some_of};
use crate::domain::{CheckOutcome, Code, Result};
use crate::worker::turn::TICK;

pub fn conclude(runner: &Runner, account: &mut Account) -> Result<()> {
    let (Some(id), Some(thread)) = (account.session_id, &runner.orders.thread) else {
        return Ok(());
    };
    let history = &runner.history;
    let is_recorded = runner.client.machine.settings.history.enabled;
    let tree = is_recorded
        .then(|| history.refresh(COMMAND_TIME).ok())
        .flatten()
        .map(|it| it.taken.tree());
    let changed = tree
        .and_then(|_| SessionReport::of(id, None).ok())
        .map(|report| report.files);

    let (mut outcomes, mut unproven) = (Vec::new(), Vec::new());
    for (name, check) in &runner.checks {
        if changed.as_ref().is_some_and(|files| {
            !check.paths.is_empty() && !check.is_concerned_by(files.iter().map(|file| &file.path))
        }) {
            continue;
        }
        // The end of the last turn has usually run it on these very files.
        let past = Verdicts::of(&history.home, &history.store.root).past(check.identity())?;
        let known = tree
            .and_then(|tree| past.on(tree))
            .filter(|run| run.at >= runner.began_at);
        match known.map_or_else(
            || run(runner, name, check),
            |run| Ok(Some(run.outcome(name))),
        )? {
            Some(outcome) => outcomes.push(outcome),
            None => unproven.push(name.clone()),
        }
    }

    let failing = join(outcomes.iter().filter(|it| !it.passed).map(|it| &it.name));
    let objection = runner
        .look(thread)?
        .session
        .verdict
        .and_then(|verdict| verdict.objection);
    if account.outcome == Outcome::Done {
        let end = |outcome, message: String, hint: String| {
            Some((outcome, Code::InvalidState.error(message, hint)))
        };
        let finding = match objection {
            _ if !unproven.is_empty() => end(
                Outcome::Interrupted,
                "The run was interrupted before its checks ended.".into(),
                "`hcx check` runs them.".into(),
            ),
            _ if !failing.is_empty() => end(
                Outcome::CheckFails,
                format!("Check {failing} fails."),
                format!("`hcx diff {id}` shows the changes."),
            ),
            Some(objection) => end(
                Outcome::NeedsPerson,
                objection,
                format!("`hcx accept {id} PATH` allows that."),
            ),
            None => None,
        };
        finding
            .into_iter()
            .for_each(|(outcome, why)| account.end(outcome, why));
    }
    account.session = Some(SessionReport::with_checks(
        id,
        None,
        Some((outcomes, unproven)),
    )?);
    Ok(())
}

/// None if the run is interrupted first. The check then ends with this process.
fn run(runner: &Runner, name: &str, check: &Check) -> Result<Option<CheckOutcome>> {
    if runner.is_interrupted() {
        return Ok(None);
    }
    runner.progress.say(&format!("checking {name}"));
    let machine = &runner.client.machine;
    let client = Client::of(
        machine.environment.clone(),
        machine.project.clone(),
        machine.settings.clone(),
        machine.scope.clone(),
    )?;
    let (machine, checks) = (client.machine, [(name.to_owned(), check.clone())]);
    let running = std::thread::spawn(move || launch::run_here(&machine, &checks));
    while !running.is_finished() && !runner.is_interrupted() {
        std::thread::sleep(TICK / 10);
    }
    if runner.is_interrupted() {
        return Ok(None);
    }
    Ok(running
        .join()
        .ok()
        .transpose()?
        .and_then(|ran| ran.first().map(Ran::outcome)))
}

/// Takes back this run's turns, and leaves those of a run that it resumed.
pub fn undo(runner: &Runner, account: &mut Account) -> Result<()> {
    let Some(thread) = &runner.orders.thread else {
        return Ok(());
    };
    let turns = runner.history.turns(Some(thread))?;
    if turns.is_empty()
        && account
            .session
            .as_ref()
            .is_some_and(|it| !it.open_points.is_empty() && it.files.is_empty())
    {
        account
            .notes
            .push("Nothing was undone, since this folder has no history.".into());
    }
    for turn in turns
        .iter()
        .rev()
        .filter(|turn| turn.key.began_at() >= runner.began_at && turn.has_worked())
    {
        match undo::quietly(runner.client, &runner.history, turn) {
            Ok(outcome) => {
                account.undone |= !outcome.changes.is_empty();
                let left = some_of(
                    outcome
                        .uncertain
                        .iter()
                        .chain(&outcome.yours)
                        .chain(&outcome.missing),
                );
                account
                    .notes
                    .extend((!left.is_empty()).then(|| format!("Not undone: {left}.")));
            }
            Err(error) if error.code == Code::NotFound => {}
            Err(error) => account
                .notes
                .push(format!("The changes were not undone. {error}")),
        }
    }
    Ok(())
}
