//! Runs a mission's checks for the ledger, and stores their output.

use std::time::Duration;

use serde_json::json;

use super::fingerprint;
use crate::client::checks::launch::{self, Ran};
use crate::client::machine::Machine;
use crate::domain::{CheckRun, Digest, Result, secrets};
use crate::protocol::queries::{Checked, RunChecks};

pub fn run(query: &RunChecks, machine: &Machine) -> Result<Checked> {
    machine.require_own(&query.files.workplace)?;
    let leased = query
        .series
        .as_ref()
        .map(|series| machine.snapshots(series))
        .transpose()?;
    let job = launch::job(
        machine,
        &query.checks,
        query.files.clone(),
        leased.map(|it| it.store),
    );
    let name = Digest::of(json!([machine.scope, query.run, query.series, job]).to_string());
    let folder = machine.environment.home.check_runs().join(name.to_string());
    let report = launch::await_report(
        machine,
        &job,
        &folder,
        Duration::from_secs(query.wait_seconds.into()),
    )?;
    let ran = launch::read_runs(&query.checks, &folder, report.endings)?;
    let mut checked = Checked {
        altered: report.altered,
        started_at: report.started_at,
        notices: launch::notices(machine, &query.checks, &ran),
        ..Checked::default()
    };
    // The files may have changed while the report was waiting to be collected.
    if fingerprint::snapshot(&query.files).digest() != report.digest && checked.altered.is_empty() {
        checked.altered.push("its files".into());
    }
    checked.evidence.digest = report.digest;
    for Ran { run, output, .. } in ran {
        let output = secrets::redacted_output(&output).into_bytes();
        let kept = launch::last(&output, machine.environment.max_artifact_bytes as usize);
        let stored = machine.keep(machine.stage(&run.name, kept)?)?;
        checked.evidence.checks.push(CheckRun {
            output: stored.sha256,
            ..run
        });
        checked.outputs.push(stored);
    }
    Ok(checked)
}
