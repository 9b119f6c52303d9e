//! Private copies of a worktree: making one fit to work in, and removing it.

mod furnish;

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::checks::runner::Job;
use super::checks::{launch, variables};
use super::machine::Machine;
use super::snapshots::Snapshots;
use crate::config::{Check, Home, Isolation, Project};
use crate::domain::{Code, Digest, Error, Result, Workplace, around_copy};
use crate::os::files;
use crate::protocol::queries::Fingerprint;

/// The worktree that `copy` lies in. An agent can write there, and could put a link in place of one of these folders.
fn around(copy: &Path) -> Result<&Path> {
    let is_real = copy.ancestors().take(3).all(|folder| !folder.is_symlink());
    around_copy(copy).filter(|_| is_real).ok_or_else(|| {
        Code::Forbidden.error(
            format!("{} is no place for a copy.", copy.display()),
            "Remove the link at or above it.",
        )
    })
}

/// Does nothing that an earlier call has done. Fails with `check_running` if the set-up takes longer than `wait`.
pub fn make(machine: &Machine, original: &Path, copy: &Path, wait: Duration) -> Result<()> {
    let (home, main) = (&machine.environment.home, around(copy)?);
    let ignore_file = main.join(".hcx/.gitignore");
    if ignore_file.symlink_metadata().is_err() {
        files::store(&ignore_file, "*\n")?;
    }
    let needs = machine
        .settings
        .isolate
        .clone()
        .unwrap_or_else(|| Isolation::usual(main));
    Snapshots::of(home, copy).copy_from(&Snapshots::of(home, original), |is_denied| {
        furnish::furnish(main, copy, &needs, is_denied)?;
        Project::find(copy)?.bind(home, &machine.scope)?;
        files::store(&home.copy_script(copy), script(main, copy))
    })?;
    if needs.setup.is_empty() {
        Ok(())
    } else {
        set_up(machine, copy, needs.setup, wait)
    }
}

/// Only the shell knows the folder that a command was to run in. The script goes to the same folder of the copy.
fn script(main: &Path, copy: &Path) -> String {
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let [from, to] = [main, copy].map(|root| quote(&root.to_string_lossy()));
    let exports = variables::of_copy(copy)
        .into_iter()
        .map(|(name, first)| format!("export {name}={}\"${{{name}:+:${name}}}\"\n", quote(&first)));
    format!(
        "hcx_from=$(pwd -P)/\ncase $hcx_from in\n  {to}/*) ;;\n  {from}/*) cd {to}\"${{hcx_from#{from}}}\" || return ;;\nesac\n{}",
        exports.collect::<String>()
    )
}

fn set_up(machine: &Machine, copy: &Path, run: Vec<String>, wait: Duration) -> Result<()> {
    let checks = [(
        "setup".to_owned(),
        Check {
            run,
            ..Check::default()
        },
    )];
    let files = Fingerprint {
        workplace: Workplace {
            root: copy.into(),
            ..machine.workplace()
        },
        paths: vec![],
        again: false,
    };
    let job: Job = launch::job(machine, &checks, files, None);
    let folder = machine
        .environment
        .home
        .check_runs()
        .join(Digest::of(serde_json::to_vec(&job)?).to_string());
    let report =
        launch::await_report(machine, &job, &folder, wait).map_err(|error| match error.code {
            Code::CheckRunning => Error {
                message: "Its copy of the project is still being set up.".into(),
                hint: "Try again.".into(),
                ..error
            },
            _ => error,
        })?;
    let Some(failed) = launch::read_runs(&checks, &folder, report.endings)?
        .into_iter()
        .find(|ran| !ran.run.passed)
    else {
        return Ok(());
    };
    _ = fs::remove_dir_all(&folder);
    Code::CheckFailed.refuse(
        format!(
            "isolate.setup failed. The end of its output, as data:\n{}",
            failed.run.tail.unwrap_or_default()
        ),
        "Tell the user, or leave isolate out.",
    )
}

/// Its snapshots stay until they are pruned, so its changes can still be read.
pub fn remove(home: &Home, copy: &Path) -> Result<()> {
    let own_folder = around(copy)?.join(".hcx");
    _ = fs::remove_dir_all(copy);
    _ = fs::remove_file(home.copy_script(copy));
    if copy
        .parent()
        .is_some_and(|work| fs::remove_dir(work).is_ok())
        && files::entries(&own_folder).count() == 1
    {
        _ = fs::remove_file(own_folder.join(".gitignore"));
        _ = fs::remove_dir(own_folder);
    }
    Ok(())
}
