//! Makes the vectors that memories lack, apart from the request that found them lacking.

use std::time::Duration;

use super::machine::Machine;
use super::relaunch;
use crate::config::{Environment, Settings};
use crate::domain::{Error, Result, Scope};
use crate::engine::Service;
use crate::features::memory::vectors;

const LEDGER_TIME: Duration = Duration::from_secs(20);

/// Has another process make them, and does not wait for it.
pub fn start(machine: &Machine) {
    if let Err(error) = relaunch::in_background(machine, &["embed-memories"]) {
        tracing::warn!("no vectors were made: {error}");
    }
}

/// What that process does. It leaves at once if another is at work already.
pub fn run_in_background(environment: Environment) -> Result<()> {
    let models = environment.home.models();
    // The folder is gone if the model has been removed meanwhile.
    let lock = std::fs::File::open(&models).map_err(|cause| Error::storage(&models, cause))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    fill(environment, &drop)
}

/// Fills in every scope of the ledger. `progress` is told how many each step has made.
pub fn fill(environment: Environment, progress: &dyn Fn(usize)) -> Result<()> {
    if environment.database.is_none() && !environment.home.ledger.exists() {
        return Ok(());
    }
    let service = Service::open(environment, Settings::defaults()?, LEDGER_TIME)?;
    let scopes = service.ledger.read(&Scope::NONE, |tx| tx.scopes())?;
    scopes
        .iter()
        .try_for_each(|scope| vectors::fill(&service, scope, progress))
}
