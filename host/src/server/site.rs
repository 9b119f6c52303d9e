//! What every request's handler shares.

use std::path::PathBuf;

use super::gateway::Gateway;
use super::metrics::Metrics;
use crate::config::Environment;
use crate::domain::{Code, Digest, Result};

pub enum Backend {
    /// Everything, for those who hold one of the ledger's tokens.
    Team(Gateway),
    /// The dashboard alone, as one more client of this project, for whoever has its link.
    Personal {
        environment: Environment,
        cwd: PathBuf,
        secret: Digest,
    },
}

pub struct Site {
    pub backend: Backend,
    /// The names that it answers to, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    pub metrics: Metrics,
}

impl Site {
    pub fn gateway(&self) -> Result<&Gateway> {
        match &self.backend {
            Backend::Team(gateway) => Ok(gateway),
            Backend::Personal { .. } => {
                Code::NotFound.refuse("`hcx ui` serves only the dashboard.", "Run `hcx serve`.")
            }
        }
    }
}
