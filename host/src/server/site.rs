//! What every request's handler shares.

use std::path::PathBuf;

use super::gateway::Gateway;
use super::metrics::Metrics;
use crate::config::Environment;
use crate::domain::{Code, Digest, Result};

pub enum Backend {
    /// `hcx serve`: every route, for those who hold one of the ledger's tokens.
    Team(Gateway),
    /// `hcx ui`: only the dashboard, for whoever has its link. It reaches the ledger as any other
    /// client in this project does.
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
