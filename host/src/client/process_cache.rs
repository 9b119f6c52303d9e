//! What `hcx mcp` keeps between requests: its connections to the ledger, its loaded policies, and its settings. Any
//! other process serves too few requests to gain by that.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::compile;
use super::machine::Machine;
use crate::config::{Environment, Home, Project, Settings};
use crate::domain::{Error, Result};
use crate::engine::Service;
use crate::os::file_cache::{FileCache, Loaded};
use crate::policy::Policies;
use crate::store::Pool;

static CACHE: OnceLock<Cache> = OnceLock::new();

struct Cache {
    pool: Pool,
    /// The policies of the latest request, with the settings that they were loaded for.
    policies: Mutex<Option<(Arc<Settings>, Policies)>>,
    /// By the working directory of a thread.
    projects: FileCache<PathBuf, Found>,
}

/// A project and its settings.
pub struct Found {
    pub project: Project,
    pub settings: Arc<Settings>,
    /// What is wrong with a settings file, if its last good copy stands in for it.
    pub fault: Option<Error>,
    home: Home,
}

impl Loaded for Found {
    fn sources(&self) -> Vec<PathBuf> {
        [self.settings.sources(), self.project.sources(&self.home)].concat()
    }

    /// Settings that stand in for a broken file do not name every file whose change could repair it.
    fn is_sound(&self) -> bool {
        self.fault.is_none()
    }
}

/// From now on, this process keeps what it opens. Nothing is opened yet.
pub fn switch_on(environment: &Environment) -> Result<()> {
    let pool = Pool::open(environment, Duration::ZERO)?;
    CACHE.get_or_init(|| Cache {
        pool,
        policies: Mutex::default(),
        projects: FileCache::default(),
    });
    Ok(())
}

/// Finds the project of a thread that works in `dir`. Its files are read again only if one of them has changed.
pub fn find_project(environment: &Environment, dir: &Path) -> Result<Arc<Found>> {
    let load = || {
        let project = Project::find(dir)?;
        let (settings, fault) = Settings::for_client_or_last_good(environment, &project)?;
        Ok(Found {
            project,
            settings: settings.into(),
            fault,
            home: environment.home.clone(),
        })
    };
    match CACHE.get() {
        Some(kept) => kept.projects.get(&dir.into(), load),
        None => load().map(Arc::new),
    }
}

/// Runs `work` against this machine's ledger. `timeout` bounds each wait for another writer.
pub fn with_service<T>(
    machine: &Machine,
    host: Option<crate::domain::HostId>,
    timeout: Duration,
    work: impl FnOnce(&Service) -> Result<T>,
) -> Result<T> {
    let (environment, settings) = (
        machine.environment.clone(),
        machine.settings.clone().for_host(host),
    );
    let Some(kept) = CACHE.get() else {
        return work(&Service::open(environment, settings, timeout)?);
    };
    let ledger = kept.pool.take(timeout)?;
    let service = Service::new(environment, settings, kept.policies(machine), ledger);
    let outcome = work(&service);
    // After a fault the next request opens the file afresh, in case that has been repaired.
    if !outcome.as_ref().is_err_and(|error| error.is_fault()) {
        kept.pool.give_back(service.ledger);
    }
    outcome
}

impl Cache {
    fn policies(&self, machine: &Machine) -> Policies {
        let (home, specs) = (&machine.environment.home, &machine.settings.policies);
        let mut kept = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(earlier, policies)| {
            !Arc::ptr_eq(earlier, &machine.settings) && earlier.policies != *specs
                || policies.has_fault()
        });
        let (_, policies) = kept.get_or_insert_with(|| {
            compile::built_ins_apart(home, specs);
            (machine.settings.clone(), Policies::new(home, specs))
        });
        policies.clone()
    }
}
