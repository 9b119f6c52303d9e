//! The process that runs a task's checks. It outlives the tool call that started it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::check_step::Step;
use super::queries::fingerprint;
use super::snapshots::Snapshots;
use crate::domain::{Digest, Result};
use crate::os::files::{self, read_if_present};
use crate::os::process::{self};
use crate::protocol::queries::Fingerprint;

const SNAPSHOT_TIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub files: Fingerprint,
    pub steps: Vec<Step>,
    pub snapshots: Option<Snapshots>,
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
    pub exit_code: Option<i32>,
    pub seconds: u64,
    pub has_started: bool,
}

impl Job {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("job.json")
    }

    fn run(&self, folder: &Path) -> Result<Report> {
        let Some(snapshots) = &self.snapshots else {
            return self.run_steps(folder);
        };
        let (report, started_at) =
            snapshots.around_checks(SNAPSHOT_TIME, || self.run_steps(folder));
        Ok(Report {
            started_at,
            ..report?
        })
    }

    fn run_steps(&self, folder: &Path) -> Result<Report> {
        let before = fingerprint::snapshot(&self.files);
        let mut endings = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let started = Instant::now();
            let ran = step.run(&self.files.workplace.root);
            let has_started = ran.is_ok();
            let (exit_code, output) =
                ran.unwrap_or_else(|error| (None, format!("[hcx] {error}").into()));
            files::store(&Report::output_path(folder, index), output)?;
            endings.push(Ending {
                exit_code,
                seconds: started.elapsed().as_secs(),
                has_started,
            });
            if exit_code != Some(0) {
                break;
            }
        }
        let after = fingerprint::snapshot(&self.files);
        let mut altered = before.altered_in(&after);
        let only_added = altered.is_empty() && before.digest() != after.digest();
        // New files only matter if the checks passed. A failure stands whatever they added.
        if only_added && endings.iter().all(|ending| ending.exit_code == Some(0)) {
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
