//! `hcx init` tries the project's tests, so that it switches on only a check that works.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::cli::terminal::keyboard;
use crate::cli::terminal::output::{GREEN, YELLOW, indented, remark, with_progress};
use crate::cli::terminal::shell::client;
use crate::client::checks::launch::{self, Ran};
use crate::config::{Check, edits, test_command};
use crate::conventions::SETTINGS_FILE;
use crate::os::files::read_if_present;

/// A slower check is not waited for at the end of each turn.
const MAX_SECONDS_AT_STOP: u64 = 60;

/// The check to switch on, or else what the person can do about it. Neither if there is nothing to try.
pub fn try_tests(skips: bool) -> Result<Option<Check>, String> {
    let Some(machine) = client()
        .ok()
        .map(|it| it.machine)
        .filter(|it| it.remote.is_none() && it.settings.checks.is_empty())
    else {
        return Ok(None);
    };
    let Some(command) = test_command::find(&machine.project.root) else {
        return Ok(None);
    };
    // Whoever has taken the suggestion out of their settings does not want it.
    let settings = read_if_present(&machine.project.settings_file())
        .ok()
        .flatten();
    if settings
        .is_some_and(|text| !edits::plain(&text).contains(&test_command::as_comment(&command)))
    {
        return Ok(None);
    }
    let line = command.join(" ");
    let by_hand = format!("Run `hcx init` again, or switch it on in {SETTINGS_FILE}.");
    let skipped =
        format!("`{line}` was not tried, so it is not the check for \"done\" yet. {by_hand}");
    if skips {
        return Err(skipped);
    }

    let check = Check {
        run: command.into_iter().map(String::from).collect(),
        ..Check::default()
    };
    let (sender, news) = mpsc::channel();
    let mut label = format!("Trying `{line}`");
    let is_attended = keyboard::is_attended();
    if is_attended {
        label += ". Press Enter to skip that";
    }
    // The check ends when this process does.
    let checks = [("test".to_owned(), check.clone())];
    std::thread::spawn(move || sender.send(launch::run_here(&machine, &checks)));
    let await_or_skip = || loop {
        match news.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout)
                if !is_attended || keyboard::line_within(Duration::ZERO).is_none() => {}
            outcome => break outcome.ok(),
        }
    };
    let Ran { run, .. } = match with_progress(label, await_or_skip) {
        Some(Ok(mut ran)) if !ran.is_empty() => ran.remove(0),
        Some(Err(error)) => return Err(format!("{} {skipped}", error.message)),
        _ => return Err(skipped),
    };
    if let Some(tail) = run.tail {
        remark(
            YELLOW,
            "failed",
            &format!("`{line}`\n{}", indented(&tail).trim_end()),
        );
        return Err(format!(
            "`{line}` fails here, as shown above, so it is not the check for \"done\" yet. Mend that. {by_hand}"
        ));
    }
    let missions_only = run.seconds > MAX_SECONDS_AT_STOP;
    let role = if missions_only {
        "That is slow, so it checks only missions"
    } else {
        "It now checks each turn that changes files"
    };
    remark(
        GREEN,
        "passed",
        &format!("`{line}`, in {} s. {role}.", run.seconds),
    );
    Ok(Some(Check {
        missions_only,
        ..check
    }))
}
