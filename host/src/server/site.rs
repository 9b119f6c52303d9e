//! What every request's handler shares.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::gateway::Gateway;
use super::metrics::Metrics;
use crate::config::Environment;
use crate::domain::{Code, Digest, Result};

pub enum Backend {
    /// `hcx serve`: every route, for those who hold one of the ledger's tokens.
    Team(Arc<Gateway>),
    /// `hcx ui`: only the dashboard, for whoever has its link. It reaches the ledger as any other
    /// client in this project does.
    Personal {
        environment: Box<Environment>,
        cwd: PathBuf,
        link: Link,
    },
}

/// The secrets of one run of `hcx ui`.
pub struct Link {
    pub secret: String,
    /// The browser is opened by way of a file that an agent's shell can read. So that file holds this ticket, which
    /// is traded for the secret once.
    pub ticket: Mutex<Option<String>>,
}

impl Link {
    /// Digests are compared, so that the time taken says nothing about the secret.
    pub fn admits(&self, shown: &str) -> bool {
        Digest::of(shown) == Digest::of(&self.secret)
    }

    pub fn redeem(&self, shown: &str) -> Option<&str> {
        let mut ticket = self.ticket.lock().ok()?;
        ticket.take_if(|ticket| Digest::of(ticket) == Digest::of(shown))?;
        Some(&self.secret)
    }
}

pub struct Site {
    pub backend: Backend,
    /// The names that it answers to, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    pub metrics: Metrics,
}

impl Site {
    pub fn gateway(&self) -> Result<&Arc<Gateway>> {
        match &self.backend {
            Backend::Team(gateway) => Ok(gateway),
            Backend::Personal { .. } => {
                Code::NotFound.refuse("`hcx ui` serves only the dashboard.", "Run `hcx serve`.")
            }
        }
    }
}
