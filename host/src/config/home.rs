//! The folder that holds everything hcx stores.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::domain::{BusName, Digest, Error, Result, ThreadId};
use crate::os::files::{self};

#[derive(Clone, Debug)]
pub struct Home {
    pub root: PathBuf,
    pub ledger: PathBuf,
    pub artifacts: PathBuf,
}

impl Home {
    pub fn at(root: PathBuf) -> Self {
        Self {
            ledger: root.join("ledger.sqlite"),
            artifacts: root.join("artifacts"),
            root,
        }
    }

    pub fn settings_file(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub fn machine_file(&self) -> PathBuf {
        self.root.join("machine")
    }

    /// What a team's server knows this machine by. `draw` makes it the first time.
    pub fn machine_id(&self, draw: impl FnOnce() -> Result<String>) -> Result<String> {
        let path = self.machine_file();
        if !path.exists() {
            files::create_folder(&self.root)?;
            let id = draw()?;
            // Of two processes that race, the first wins.
            _ = tempfile::NamedTempFile::new_in(&self.root).and_then(|mut draft| {
                draft.write_all(id.as_bytes())?;
                Ok(draft.persist_noclobber(&path)?)
            });
        }
        fs::read_to_string(&path).map_err(|cause| Error::storage(&path, cause))
    }

    /// Holds the cause for as long as the `notify` command's latest run has failed.
    pub fn notify_failure(&self) -> PathBuf {
        self.root.join("notify-failure")
    }

    /// Lists the tokens that were revoked and the records that were erased, for a restore.
    pub fn withdrawals(&self) -> PathBuf {
        self.root.join("withdrawn.jsonl")
    }

    pub fn policy_cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// Holds the embedding model, if one is installed.
    pub fn models(&self) -> PathBuf {
        self.root.join("models")
    }

    pub fn stand_in_transcripts(&self) -> PathBuf {
        self.root.join("usage")
    }

    pub fn transcript_summaries(&self) -> PathBuf {
        self.root.join("transcript-summaries.json")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.root.join("snapshots")
    }

    /// The script that takes a shell into a private copy. It lies where no agent can write.
    pub fn copy_script(&self, copy: &Path) -> PathBuf {
        self.root
            .join("copies")
            .join(&Digest::of(copy.as_os_str().as_encoded_bytes()).to_string()[..16])
    }

    pub fn check_runs(&self) -> PathBuf {
        self.root.join("checks")
    }

    /// Holds, for each worktree, what its checks have found.
    pub fn verdicts(&self) -> PathBuf {
        self.root.join("verdicts")
    }

    /// Its time is when the home was last pruned.
    pub fn pruned(&self) -> PathBuf {
        self.root.join("pruned")
    }

    /// Where those who wait for mail listen.
    pub fn mail_signals(&self) -> PathBuf {
        self.root.join("bells")
    }

    /// Where hooks find the MCP server that will decide for them.
    pub fn residents(&self) -> PathBuf {
        self.root.join("residents")
    }

    pub fn workers(&self) -> PathBuf {
        self.root.join("workers")
    }

    pub fn worker_file(&self, worker: &BusName, kind: &str) -> PathBuf {
        self.workers().join(format!("{worker}.{kind}"))
    }

    pub fn sessions(&self) -> PathBuf {
        self.root.join("sessions")
    }

    /// What this machine remembers of a thread.
    pub fn thread_record(&self, thread: &ThreadId) -> PathBuf {
        self.sessions().join(format!("{}.json", thread.local()))
    }

    /// Where a project outside git keeps its scope.
    pub fn scope_binding(&self, project: &Path) -> PathBuf {
        self.root
            .join("projects")
            .join(Digest::of(project.as_os_str().as_encoded_bytes()).to_string())
    }

    pub fn last_good_settings(&self, file: &Path) -> PathBuf {
        self.root.join("settings").join(format!(
            "{}.toml",
            Digest::of(file.as_os_str().as_encoded_bytes())
        ))
    }

    /// What a team's server last said about its rules for a project.
    pub fn server_rules(&self, url: &str, project: &Path) -> PathBuf {
        self.root
            .join("servers")
            .join(Digest::of(format!("{url} {}", project.display())).to_string())
    }

    /// Holds an empty file for each tool call that ran and is not in the ledger yet.
    pub fn uncounted_calls(&self) -> PathBuf {
        self.root.join("uncounted")
    }
}
