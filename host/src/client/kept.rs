//! What `hcx mcp` keeps between requests: its connections to the ledger, and its loaded policies. Any other process serves
//! too few requests to gain by that.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::compiling;
use super::machine::Machine;
use crate::config::{Environment, PolicySpec};
use crate::domain::Result;
use crate::engine::Service;
use crate::policy::Policies;
use crate::store::Pool;

static KEPT: OnceLock<Kept> = OnceLock::new();

struct Kept {
    pool: Pool,
    /// The policies of the latest request, with the settings that they were loaded for.
    policies: Mutex<Option<(Vec<PolicySpec>, Policies)>>,
}

/// From now on, this process keeps what it opens. Nothing is opened yet.
pub fn switch_on(environment: &Environment) -> Result<()> {
    let pool = Pool::open(environment, Duration::ZERO)?;
    KEPT.get_or_init(|| Kept {
        pool,
        policies: Mutex::default(),
    });
    Ok(())
}

/// Runs `work` against this machine's ledger. `timeout` bounds each wait for another writer.
pub fn with_service<T>(
    machine: &Machine,
    timeout: Duration,
    work: impl FnOnce(&Service) -> Result<T>,
) -> Result<T> {
    let (environment, settings) = (machine.environment.clone(), machine.settings.clone());
    let Some(kept) = KEPT.get() else {
        return work(&Service::open(environment, settings, timeout)?);
    };
    let ledger = kept.pool.take(timeout)?;
    let service = Service::new(environment, settings.into(), kept.policies(machine), ledger);
    let outcome = work(&service);
    // After a fault the next request opens the file afresh, in case that has been repaired.
    if !outcome.as_ref().is_err_and(|error| error.is_fault()) {
        kept.pool.give_back(service.ledger);
    }
    outcome
}

impl Kept {
    fn policies(&self, machine: &Machine) -> Policies {
        let (home, specs) = (&machine.environment.home, &machine.settings.policies);
        let mut kept = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(earlier, policies)| earlier != specs || policies.has_fault());
        let (_, policies) = kept.get_or_insert_with(|| {
            compiling::built_ins_apart(home, specs);
            (specs.clone(), Policies::new(home, specs))
        });
        policies.clone()
    }
}
