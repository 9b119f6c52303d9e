//! What a request runs against: the ledger, the settings and policies of its scope, and the clock.

use std::time::Duration;

use super::clock::Clock;
use crate::config::{Environment, Settings};
use crate::domain::Result;
use crate::policy::Policies;
use crate::store::Ledger;

/// All that a request needs beside the ledger: the settings, the loaded policies, the connection and the clock.
/// It is opened for one request, and closed after it.
pub struct Service {
    pub environment: Environment,
    pub settings: Settings,
    pub policies: Policies,
    pub ledger: Ledger,
    pub clock: Clock,
}

impl Service {
    pub fn open(environment: Environment, settings: Settings, timeout: Duration) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::open(&environment.home, timeout)?,
            policies: Policies::new(&environment.home, &settings.policies),
            clock: environment
                .now
                .map_or(Clock::Real, |now| Clock::Scripted(Box::new(move || now))),
            environment,
            settings,
        })
    }
}
