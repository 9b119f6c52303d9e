//! Starts checks in a process of their own, or waits for the run that is under way.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use super::runner::{Ending, Job, Report};
use super::step::Step;
use super::verdicts::Verdicts;
use crate::client::machine::Machine;
use crate::client::relaunch;
use crate::client::snapshots::{Purpose, Snapshots};
use crate::config::Check;
use crate::domain::{CheckOutcome, CheckRun, Code, Digest, Error, Result, secrets};
use crate::os::files::{self, read_json};
use crate::os::{liveness, process, random};
use crate::protocol::queries::Fingerprint;

const TAIL_BYTES: usize = 1_200;
const POLL: Duration = Duration::from_millis(20);

/// One check that has run.
pub struct Ran {
    /// Its tail has no secrets.
    pub run: CheckRun,
    pub ending: Ending,
    pub output: Vec<u8>,
}

impl Ran {
    pub fn outcome(&self) -> CheckOutcome {
        CheckOutcome {
            name: self.run.name.clone(),
            passed: self.run.passed,
            tests: self.ending.tests.map(|tests| tests.ran),
            tests_before: self.ending.tests_before,
            tail: self.run.tail.clone(),
        }
    }
}

pub fn last(output: &[u8], bytes: usize) -> &[u8] {
    &output[output.len().saturating_sub(bytes)..]
}

/// The output is redacted whole, since a cut could part a secret from its label.
fn tail(output: &[u8]) -> String {
    String::from_utf8_lossy(last(
        secrets::redacted_output(output).as_bytes(),
        TAIL_BYTES,
    ))
    .trim()
    .into()
}

pub fn job(
    machine: &Machine,
    checks: &[(String, Check)],
    files: Fingerprint,
    snapshots: Option<Snapshots>,
) -> Job {
    Job {
        steps: checks
            .iter()
            .map(|(name, check)| Step::new(machine, name, check))
            .collect(),
        verdicts: Verdicts::of(&machine.environment.home, &files.workplace.root),
        files,
        snapshots,
        purpose: Purpose::Mission,
        owner: None,
    }
}

/// A check that passes without its `cwd` or `env` may have tested something else, so that is said even of a pass.
pub fn notices(machine: &Machine, checks: &[(String, Check)], ran: &[Ran]) -> Vec<String> {
    let stripped = |(name, check): &(String, Check)| {
        Some(format!(
            "Check {name}: {}",
            Step::new(machine, name, check).stripped_notice()?
        ))
    };
    checks
        .iter()
        .filter_map(stripped)
        .chain(
            ran.iter()
                .filter_map(|it| it.outcome().notice_of_fewer_tests()),
        )
        .collect()
}

/// Runs checks on this worktree for as long as this process lives, and keeps only their verdicts.
pub fn run_here(machine: &Machine, checks: &[(String, Check)]) -> Result<Vec<Ran>> {
    let home = &machine.environment.home;
    let files = Fingerprint {
        workplace: machine.workplace(),
        paths: vec![],
        again: false,
    };
    let snapshots = machine
        .settings
        .history
        .enabled
        .then(|| Snapshots::of(home, &machine.project.root));
    let job = Job {
        purpose: Purpose::Turn,
        owner: liveness::identify(std::process::id()),
        ..job(machine, checks, files, snapshots)
    };
    let folder = home.check_runs().join(random::word()?);
    let ran = await_report(machine, &job, &folder, Duration::MAX)
        .and_then(|report| read_runs(checks, &folder, report.endings));
    _ = fs::remove_dir_all(&folder);
    ran
}

pub fn read_runs(
    checks: &[(String, Check)],
    folder: &Path,
    endings: Vec<Ending>,
) -> Result<Vec<Ran>> {
    let mut runs = Vec::new();
    for (index, ((name, _), ending)) in checks.iter().zip(endings).enumerate() {
        let output = fs::read(Report::output_path(folder, index))
            .map_err(|cause| Error::storage(folder, cause))?;
        let run = CheckRun {
            name: name.clone(),
            passed: ending.passed,
            exit_code: ending.exit_code,
            seconds: ending.seconds,
            output: Digest::of(&output),
            tail: (!ending.passed).then(|| tail(&output)),
            unstartable: (!ending.has_started).then_some(true),
        };
        runs.push(Ran {
            run,
            ending,
            output,
        });
    }
    Ok(runs)
}

pub fn await_report(machine: &Machine, job: &Job, folder: &Path, wait: Duration) -> Result<Report> {
    files::create_folder(folder)?;
    let (began, mut started) = (Instant::now(), false);
    loop {
        // The process that runs the checks inherits this lock. So if the lock is free, no such process is alive.
        let lock =
            File::create(folder.join("lock")).map_err(|cause| Error::storage(folder, cause))?;
        if lock.try_lock().is_ok() {
            if let Some(report) = read_json(&Report::path(folder))? {
                return Ok(report);
            }
            if std::mem::replace(&mut started, true) {
                return Code::CheckFailed.refuse(
                    "The process that ran the checks was killed.",
                    "Call again to rerun them.",
                );
            }
            files::store(&Job::path(folder), serde_json::to_vec(job)?)?;
            // A check runs code that agents wrote, which has no use for the team's token.
            let mut runner = relaunch::hcx(&machine.environment.home)?;
            process::detach(
                runner
                    .env_remove("HCX_TOKEN")
                    .arg("run-checks")
                    .arg(folder)
                    .stdin(lock),
            )?;
        } else if began.elapsed() >= wait {
            return Code::CheckRunning.refuse(
                "The checks are still running.",
                "Repeat this call to wait for them.",
            );
        }
        std::thread::sleep(POLL);
    }
}
