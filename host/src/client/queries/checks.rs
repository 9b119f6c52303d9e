//! Starts a task's checks in a process of their own, or waits for the run that is under way.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use super::fingerprint;
use crate::client::check_runner::{Job, Report};
use crate::client::check_step::Step;
use crate::client::machine::Machine;
use crate::client::relaunch;
use crate::config::Check;
use crate::domain::{CheckRun, Code, Digest, Error, Result, secrets};
use crate::os::files::{self, read_if_present};
use crate::os::process;
use crate::protocol::queries::{Checked, RunChecks};

const TAIL_BYTES: usize = 1_200;
const POLL: Duration = Duration::from_millis(20);

pub fn run(query: &RunChecks, machine: &Machine) -> Result<Checked> {
    let (folder, report) = await_report(query, machine)?;
    let mut checked = Checked {
        altered: report.altered.clone(),
        started_at: report.started_at,
        notices: notices(query, machine),
        ..Checked::default()
    };
    // The files may have changed while the report was waiting to be collected.
    if fingerprint::snapshot(&query.files).digest() != report.digest && checked.altered.is_empty() {
        checked.altered.push("its files".into());
    }
    checked.evidence.digest = report.digest;
    for (run, output) in read_runs(query, &folder, &report)? {
        // The output is redacted whole, since a cut could part a secret from its label.
        let output = secrets::redacted_output(&output).into_bytes();
        let run = CheckRun {
            tail: run.tail.map(|_| tail(&output)),
            ..run
        };
        let stored = machine.keep(machine.stage(
            &run.name,
            last(&output, machine.environment.max_artifact_bytes as usize),
        )?)?;
        checked.evidence.checks.push(CheckRun {
            output: stored.sha256,
            ..run
        });
        checked.outputs.push(stored);
    }
    Ok(checked)
}

/// Returns each check's run and its output, for a person who is trying the checks out.
pub fn run_keeping_nothing(
    query: &RunChecks,
    machine: &Machine,
) -> Result<Vec<(CheckRun, Vec<u8>)>> {
    let (folder, report) = await_report(query, machine)?;
    read_runs(query, &folder, &report)
}

/// A check that passes without its `cwd` or `env` may have tested something else, so that is said even of a pass.
pub fn notices(query: &RunChecks, machine: &Machine) -> Vec<String> {
    let notice = |(name, check): &(String, Check)| {
        Some(format!(
            "Check {name}: {}",
            Step::new(machine, check).stripped_notice()?
        ))
    };
    query.checks.iter().filter_map(notice).collect()
}

fn last(output: &[u8], bytes: usize) -> &[u8] {
    &output[output.len().saturating_sub(bytes)..]
}

fn tail(output: &[u8]) -> String {
    String::from_utf8_lossy(last(output, TAIL_BYTES))
        .trim()
        .into()
}

fn read_runs(
    query: &RunChecks,
    folder: &Path,
    report: &Report,
) -> Result<Vec<(CheckRun, Vec<u8>)>> {
    let mut runs = Vec::new();
    for (index, ((name, _), ending)) in query.checks.iter().zip(&report.endings).enumerate() {
        let output = fs::read(Report::output_path(folder, index))
            .map_err(|cause| Error::storage(folder, cause))?;
        let passed = ending.exit_code == Some(0);
        let run = CheckRun {
            name: name.clone(),
            passed,
            exit_code: ending.exit_code,
            seconds: ending.seconds,
            output: Digest::of(&output),
            tail: (!passed).then(|| tail(&output)),
            unstartable: (!ending.has_started).then_some(true),
        };
        runs.push((run, output));
    }
    Ok(runs)
}

/// Returns the folder of the run, and its report.
fn await_report(query: &RunChecks, machine: &Machine) -> Result<(PathBuf, Report)> {
    machine.require_own(&query.files.workplace)?;
    let job = Job {
        files: query.files.clone(),
        steps: query
            .checks
            .iter()
            .map(|(_, check)| Step::new(machine, check))
            .collect(),
        snapshots: query
            .series
            .as_ref()
            .map(|series| machine.snapshots(series))
            .transpose()?,
    };
    let home = &machine.environment.home;
    let folder = home
        .check_runs()
        .join(Digest::of(json!([machine.scope, query.run, job]).to_string()).to_string());
    let failed = |cause| Error::storage(&folder, cause);
    files::create_folder(&folder)?;
    let deadline = Instant::now() + Duration::from_secs(query.wait_seconds.into());
    let mut started = false;
    let report: Report = loop {
        // The process that runs the checks inherits this lock. So if the lock is free, no such
        // process is alive.
        let lock = File::create(folder.join("lock")).map_err(failed)?;
        if lock.try_lock().is_ok() {
            if let Some(report) = read_if_present(&Report::path(&folder))? {
                break serde_json::from_str(&report)
                    .map_err(|cause| Error::storage(&folder, cause))?;
            }
            if std::mem::replace(&mut started, true) {
                return Code::CheckFailed.refuse(
                    "The process that ran the checks was killed.",
                    "Call again to rerun them.",
                );
            }
            files::store(&Job::path(&folder), serde_json::to_vec(&job)?)?;
            // A check runs code that agents wrote, which has no use for the team's token.
            process::detach(
                relaunch::hcx(home)?
                    .env_remove("HCX_TOKEN")
                    .arg("run-checks")
                    .arg(&folder)
                    .stdin(lock),
            )?;
        } else if Instant::now() >= deadline {
            return Code::CheckRunning.refuse(
                "The checks are still running.",
                "Repeat this call to wait for them.",
            );
        }
        std::thread::sleep(POLL);
    };
    Ok((folder, report))
}
