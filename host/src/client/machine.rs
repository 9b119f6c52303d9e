//! The agent's machine, as queries and effects see it.

use super::remote::Remote;
use crate::config::{Environment, Project, Settings};
use crate::domain::{Result, Scope, Stored, Workplace};
use crate::store::{Artifacts, Staged};

pub struct Machine {
    pub environment: Environment,
    pub project: Project,
    pub settings: Settings,
    pub scope: Scope,
    /// Present in team mode.
    pub remote: Option<Remote>,
}

impl Machine {
    pub fn workplace(&self) -> Workplace {
        Workplace {
            machine: self.remote.as_ref().map(|remote| remote.machine.clone()),
            root: self.project.root.clone(),
        }
    }

    pub fn stage(&self, name: &str, content: impl std::io::Read) -> Result<Staged> {
        Artifacts::of(&self.environment.home).stage(
            name,
            content,
            self.environment.max_artifact_bytes,
        )
    }

    pub fn keep(&self, staged: Staged) -> Result<Stored> {
        match &self.remote {
            Some(remote) => remote
                .upload(&self.scope, &staged.read()?)
                .map(|()| staged.content),
            None => Artifacts::of(&self.environment.home).keep(staged),
        }
    }
}
