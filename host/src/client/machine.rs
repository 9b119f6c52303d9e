//! The agent's machine, as queries and effects see it.

use std::io::Read;
use std::sync::Arc;

use super::remote::Remote;
use crate::config::{Environment, Project, Settings};
use crate::domain::{Code, Error, Result, Scope, Stored, Workplace, secrets};
use crate::store::{Artifacts, Staged};

pub struct Machine {
    pub environment: Environment,
    pub project: Project,
    pub settings: Arc<Settings>,
    pub scope: Scope,
    /// Present in team mode.
    pub remote: Option<Remote>,
    /// In team mode, the scopes by which the server may know this repository.
    pub rule_scopes: Vec<Scope>,
}

impl Machine {
    pub fn workplace(&self) -> Workplace {
        Workplace {
            machine: self.remote.as_ref().map(|remote| remote.machine.clone()),
            root: self.project.root.clone(),
        }
    }

    /// Every file, diff and output that this machine hands to a ledger goes through here, and loses its secrets.
    pub fn stage(&self, name: &str, content: impl Read) -> Result<Staged> {
        let max_bytes = self.environment.max_artifact_bytes;
        let mut bytes = Vec::new();
        content
            .take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| Error::storage(name.as_ref(), cause))?;
        Artifacts::require_size(name, bytes.len() as u64, max_bytes)?;
        Artifacts::of(&self.environment.home).stage(
            name,
            &secrets::redacted_content(&bytes)[..],
            max_bytes,
        )
    }

    /// An administrator's command can use a database directly, but an agent's work needs a server in between.
    pub fn require_no_database(&self, need: &str) -> Result<()> {
        if self.environment.database.is_none() {
            return Ok(());
        }
        Code::InvalidState.refuse(
            format!("{need} needs a server, and HCX_DATABASE_URL leads straight to the database."),
            "Set HCX_URL and HCX_TOKEN.",
        )
    }

    pub fn keep(&self, staged: Staged) -> Result<Stored> {
        let stored = staged.content;
        self.keep_all(vec![staged]).map(|()| stored)
    }

    pub fn keep_all(&self, contents: Vec<Staged>) -> Result<()> {
        if let Some(remote) = &self.remote {
            return remote.upload(&self.scope, &contents);
        }
        for staged in contents {
            self.require_no_database("Storing a file")?;
            Artifacts::of(&self.environment.home).keep(staged)?;
        }
        Ok(())
    }
}
