//! The process that runs a task's checks. It outlives the tool call that started it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::queries::fingerprint;
use crate::codex::program;
use crate::config::Check;
use crate::domain::{Digest, Error, Result};
use crate::os::files::{self, read_if_present};
use crate::os::process::{self, Exit, Group, Tail};
use crate::protocol::queries::Fingerprint;

const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
/// If a check prints more than this, only the end is kept.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub files: Fingerprint,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub check: Check,
    /// The Codex program whose sandbox it runs in.
    pub sandbox: Option<PathBuf>,
    /// Advice that is added to the check's output if it fails in the sandbox.
    pub advice: String,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub digest: Digest,
    pub altered: Vec<String>,
    only_added: bool,
    /// How each check ended. The checks after the first failure are not run.
    pub endings: Vec<Ending>,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub seconds: u64,
}

impl Job {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("job.json")
    }

    fn run(&self, folder: &Path) -> Result<Report> {
        let before = fingerprint::snapshot(&self.files);
        let mut endings = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let started = Instant::now();
            let (exit_code, output) = step
                .run(&self.files.workplace.root)
                .unwrap_or_else(|error| (None, format!("[hcx] {error}").into()));
            files::store(&Report::output_path(folder, index), output)?;
            endings.push(Ending {
                exit_code,
                seconds: started.elapsed().as_secs(),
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

impl Step {
    fn run(&self, root: &Path) -> Result<(Option<i32>, Vec<u8>)> {
        let (name, arguments) = self
            .check
            .run
            .split_first()
            .map_or(("", &[][..]), |(name, rest)| (name.as_str(), rest));
        // The program is looked for first, since the sandbox would report a missing one as an
        // ordinary failure.
        let found = which::which_in(name, std::env::var_os("PATH"), root)
            .map_err(|cause| process::unstartable(name, cause))?;
        let mut command = match &self.sandbox {
            Some(codex) => program::sandboxed(codex, &self.check.run),
            None => {
                let mut command = program::anonymous(found);
                command.args(arguments);
                command
            }
        };
        let failed = |cause| Error::storage(root, cause);
        let (reader, writer) = std::io::pipe().map_err(failed)?;
        command
            .current_dir(root)
            .stdin(Stdio::null())
            .stderr(writer.try_clone().map_err(failed)?)
            .stdout(writer);
        let group = Group::start(command)?;
        let output = Tail::follow(reader, MAX_OUTPUT_BYTES);
        let seconds = self
            .check
            .timeout_seconds
            .map_or(DEFAULT_TIMEOUT_SECONDS, u32::from);
        let (exit_code, remark) = match group.wait(Duration::from_secs(seconds.into())) {
            Exit::Code(code) => (
                Some(code),
                (code != 0 && self.sandbox.is_some()).then(|| {
                    format!(
                        "It ran with no network and a read-only home folder. {}",
                        self.advice
                    )
                }),
            ),
            Exit::TimedOut => (None, Some(format!("It timed out after {seconds} s."))),
            Exit::Killed => (None, Some("It was killed by a signal.".into())),
        };
        let remark = remark
            .map(|remark| format!("\n[hcx] {remark}\n"))
            .unwrap_or_default();
        Ok((exit_code, [output.finish(), remark.into()].concat()))
    }
}
