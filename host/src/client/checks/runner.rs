//! The process that runs checks. It outlives the tool call that started it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::step::Step;
use super::verdicts::{Run, Verdicts};
use crate::client::queries::fingerprint;
use crate::client::snapshots::{Purpose, Snapshots, Taken};
use crate::domain::{Digest, ProcessId, Result, Suspect, TestCounts};
use crate::os::files::{self, read_if_present};
use crate::os::{clock, liveness, process};
use crate::protocol::queries::Fingerprint;

const SNAPSHOT_TIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub files: Fingerprint,
    pub steps: Vec<Step>,
    pub snapshots: Option<Snapshots>,
    pub purpose: Purpose,
    pub verdicts: Verdicts,
    /// If present, the checks are ended when this process is gone.
    pub owner: Option<ProcessId>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub digest: Digest,
    pub altered: Vec<String>,
    only_added: bool,
    /// The number of the snapshot that was taken as the checks began.
    pub started_at: Option<u32>,
    /// How each check ended. The checks after the first failure are not run.
    pub endings: Vec<Ending>,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub passed: bool,
    pub exit_code: Option<i32>,
    pub seconds: u64,
    pub has_started: bool,
    pub tests: Option<TestCounts>,
    /// Present if it passed with fewer tests than this.
    pub tests_before: Option<u32>,
}

impl Job {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("job.json")
    }

    fn is_abandoned(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| liveness::is_alive(owner) == Some(false))
    }

    fn snapshot(&self) -> Option<Taken> {
        self.snapshots
            .as_ref()?
            .lock(SNAPSHOT_TIME)
            .and_then(|mut locked| locked.take(self.purpose))
            .ok()
    }

    /// Runs the checks between two snapshots, so that what they leave behind can be told from an agent's work. They run even if
    /// those fail.
    fn run(&self, folder: &Path) -> Result<Report> {
        let before = self.snapshot();
        let announcement = self
            .snapshots
            .as_ref()
            .filter(|_| before.is_some())
            .and_then(Snapshots::announce_checks);
        let mut report = self.run_steps(folder)?;
        let after = self.snapshot();
        drop(announcement);

        report.started_at = before.as_ref().map(Taken::number);
        let after = after.filter(|after| {
            report
                .started_at
                .is_some_and(|start| self.has_only_by_products(start, after.number()))
        });
        let trees: Vec<_> = before.iter().chain(&after).map(Taken::tree).collect();
        for (step, ending) in self.steps.iter().zip(&mut report.endings) {
            if ending.has_started && !self.is_abandoned() {
                let (passed, tests) = (ending.passed, ending.tests);
                let run = Run {
                    at: clock::now(),
                    trees: trees.clone(),
                    snapshot: report.started_at,
                    passed,
                    tests,
                    tests_before: None,
                };
                ending.tests_before = self.verdicts.add(step.identity(), run)?.tests_before;
            }
        }
        Ok(report)
    }

    fn has_only_by_products(&self, after: u32, last: u32) -> bool {
        (after + 1..=last).all(|number| {
            let record = self
                .snapshots
                .as_ref()
                .and_then(|store| store.record(number).ok());
            record.is_some_and(|it| {
                it.interval
                    .edits
                    .iter()
                    .all(|edit| edit.suspect == Some(Suspect::Check))
            })
        })
    }

    fn run_steps(&self, folder: &Path) -> Result<Report> {
        let before = fingerprint::snapshot(&self.files);
        let mut endings = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let started = Instant::now();
            let ran = step.run(&self.files.workplace.root, || self.is_abandoned());
            let has_started = ran.is_ok();
            let (exit_code, mut output) =
                ran.unwrap_or_else(|error| (None, format!("[hcx] {error}").into()));
            let tests = TestCounts::in_output(&String::from_utf8_lossy(&output));
            let objection = self
                .verdicts
                .past(step.identity())?
                .objection_to(tests)
                .filter(|_| exit_code == Some(0));
            output.extend(
                objection
                    .iter()
                    .flat_map(|it| format!("\n[hcx] {it}\n").into_bytes()),
            );
            files::store(&Report::output_path(folder, index), output)?;
            let passed = exit_code == Some(0) && objection.is_none();
            endings.push(Ending {
                passed,
                exit_code,
                seconds: started.elapsed().as_secs(),
                has_started,
                tests,
                tests_before: None,
            });
            if !passed {
                break;
            }
        }
        let after = fingerprint::snapshot(&self.files);
        let mut altered = before.altered_in(&after);
        let only_added = altered.is_empty() && before.digest() != after.digest();
        // New files only matter if the checks passed. A failure stands whatever they added.
        if only_added && endings.iter().all(|ending| ending.passed) {
            altered = after.altered_in(&before);
        }
        Ok(Report {
            digest: after.digest(),
            altered,
            only_added,
            started_at: None,
            endings,
        })
    }
}

impl Report {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("report.json")
    }

    pub fn output_path(folder: &Path, step: usize) -> PathBuf {
        folder.join(format!("{step}.log"))
    }
}

pub fn run(folder: &Path) -> Result<()> {
    process::leave_session();
    let job: Job = serde_json::from_str(&read_if_present(&Job::path(folder))?.unwrap_or_default())?;
    let mut report = job.run(folder)?;
    // Files appeared while the checks ran. A check may have made them, as with a cache, but so may
    // an agent. A second run shows that the checks pass with them in place.
    if report.only_added && !report.altered.is_empty() {
        report = job.run(folder)?;
    }
    files::store(&Report::path(folder), serde_json::to_vec(&report)?)
}
