//! `hcx serve` and `hcx ui`: the dashboard, MCP and a team's clients, over HTTP.

mod admission;
mod connections;
mod direct;
mod gateway;
mod guard;
mod listener;
mod metrics;
mod page;
mod routes;
mod wire_v1;

use std::path::PathBuf;

use crate::config::Environment;
use crate::domain::Digest;

pub use gateway::Gateway;
pub use listener::{Listening, serve};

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
