//! What the checks of one worktree have found lately, whoever ran them. It spares a tree that has passed a second run, and shows
//! when a check runs fewer tests than it did.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::domain::{CheckOutcome, Digest, Result, TestCounts, Timestamp};
use crate::os::{files, lock};

const RUNS_KEPT: usize = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub at: Timestamp,
    /// The states of the worktree that it speaks for: the one that it began on, and that with what the check left behind.
    pub trees: Vec<Digest>,
    /// The snapshot that it began on.
    pub snapshot: Option<u32>,
    pub passed: bool,
    pub tests: Option<TestCounts>,
    /// Present if it passed with fewer tests than this.
    pub tests_before: Option<u32>,
}

impl Run {
    pub fn outcome(&self, name: &str) -> CheckOutcome {
        CheckOutcome {
            name: name.into(),
            passed: self.passed,
            tests: self.tests.map(|it| it.ran),
            tests_before: self.tests_before,
            tail: None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Past {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// How many tests it ran when it last passed, or in any failure since if that is more.
    usual_tests: u32,
}

impl Past {
    /// The latest run on this state of the worktree.
    pub fn on(&self, tree: Digest) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.trees.contains(&tree))
    }

    /// Why a run that exited well is no pass.
    pub fn objection_to(&self, tests: Option<TestCounts>) -> Option<String> {
        match tests.unwrap_or_default() {
            TestCounts { ran: 0, .. } if self.usual_tests > 0 => Some(format!(
                "It ran no tests, and it used to run {}. If that is meant, the user can run `hcx check --reset`.",
                self.usual_tests
            )),
            TestCounts {
                ran: 0,
                skipped: 1..,
                ..
            } => Some("It skipped every test.".into()),
            _ => None,
        }
    }
}

/// A handle on the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Verdicts(PathBuf);

impl Verdicts {
    pub fn of(home: &Home, root: &Path) -> Self {
        Self(home.verdicts().join(format!(
            "{}.json",
            Digest::of(root.as_os_str().as_encoded_bytes())
        )))
    }

    fn read(&self) -> Result<BTreeMap<String, Past>> {
        Ok(files::read_json(&self.0)?.unwrap_or_default())
    }

    /// `check` is a check's identity.
    pub fn past(&self, check: Digest) -> Result<Past> {
        Ok(self.read()?.remove(&check.to_string()).unwrap_or_default())
    }

    /// Whether two states of the worktree differ only by what a check has left behind.
    pub fn are_alike(&self, one: Digest, other: Digest) -> bool {
        let all = self.read().unwrap_or_default();
        all.values()
            .flat_map(|past| &past.runs)
            .any(|run| run.trees.contains(&one) && run.trees.contains(&other))
    }

    fn update<T>(&self, check: Digest, change: impl FnOnce(&mut Past) -> T) -> Result<T> {
        let folder = self.0.parent().unwrap_or(&self.0);
        files::create_folder(folder)?;
        let _lock = lock::acquire(&folder.join("all.lock"), Duration::from_secs(20))?;
        let mut all = self.read()?;
        let outcome = change(all.entry(check.to_string()).or_default());
        files::store(&self.0, serde_json::to_vec(&all)?).map(|()| outcome)
    }

    pub fn add(&self, check: Digest, mut run: Run) -> Result<Run> {
        self.update(check, |past| {
            let ran = run.tests.unwrap_or_default().ran;
            run.tests_before = Some(past.usual_tests).filter(|&usual| run.passed && ran < usual);
            past.usual_tests = if run.passed {
                ran
            } else {
                ran.max(past.usual_tests)
            };
            past.runs.push(run.clone());
            past.runs.drain(..past.runs.len().saturating_sub(RUNS_KEPT));
            run
        })
    }

    pub fn forget(&self, check: Digest) -> Result<()> {
        self.update(check, |past| *past = Past::default())
    }
}
