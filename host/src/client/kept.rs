//! What `hcx mcp` keeps between requests: its connections to the ledger, its loaded policies, and the settings for hooks. Any
//! other process serves too few requests to gain by that.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::compiling;
use super::machine::Machine;
use crate::config::{Environment, PolicySpec, Project, Settings};
use crate::domain::{Error, Result};
use crate::engine::Service;
use crate::os::versions::Versions;
use crate::policy::Policies;
use crate::store::Pool;

static KEPT: OnceLock<Kept> = OnceLock::new();

struct Kept {
    pool: Pool,
    /// The policies of the latest request, with the settings that they were loaded for.
    policies: Mutex<Option<(Vec<PolicySpec>, Policies)>>,
    /// What the latest hook found, with its thread's working directory.
    found: Mutex<Option<(PathBuf, Found, Versions)>>,
}

/// A project and its settings.
#[derive(Clone)]
pub struct Found {
    pub project: Project,
    pub settings: Settings,
    /// What is wrong with a settings file, if its last good copy stands in for it.
    pub fault: Option<Error>,
}

/// From now on, this process keeps what it opens. Nothing is opened yet.
pub fn switch_on(environment: &Environment) -> Result<()> {
    let pool = Pool::open(environment, Duration::ZERO)?;
    KEPT.get_or_init(|| Kept {
        pool,
        policies: Mutex::default(),
        found: Mutex::default(),
    });
    Ok(())
}

/// Finds the project of a thread that works in `dir`. Its files are read again only if one of them has changed.
pub fn find_project(environment: &Environment, dir: &Path) -> Result<Found> {
    let load = || {
        let project = Project::find(dir)?;
        let (settings, fault) = Settings::for_client_or_last_good(environment, &project)?;
        Ok(Found {
            project,
            settings,
            fault,
        })
    };
    let Some(kept) = KEPT.get() else {
        return load();
    };
    let mut latest = kept.found.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((earlier_dir, found, versions)) = &*latest
        && earlier_dir == dir
        && versions.are_current()
    {
        return Ok(found.clone());
    }
    let (found, versions) = Versions::around(load, |found| {
        [
            found.settings.sources(),
            found.project.sources(&environment.home),
        ]
        .concat()
    })?;
    // Settings that stand in for a broken file do not name every file whose change could repair it.
    *latest = found
        .fault
        .is_none()
        .then(|| (dir.into(), found.clone(), versions));
    Ok(found)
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
