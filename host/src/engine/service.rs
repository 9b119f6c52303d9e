//! What a request runs against: the ledger, the settings and policies of its scope, and the clock.

use std::cell::Cell;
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
    /// Whether the request has done something that may need the person, or that they would want to hear of.
    pub has_news: Cell<bool>,
}

impl Service {
    /// Whether the `notify` command may have something to be given, now that the request is over.
    pub fn should_notify(&self) -> bool {
        self.has_news.get() && !self.settings.notify.is_empty()
    }

    pub fn open(environment: Environment, settings: Settings, timeout: Duration) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::open(&environment, timeout)?,
            policies: Policies::new(&environment.home, &settings.policies),
            clock: environment
                .now
                .map_or(Clock::Real, |now| Clock::Scripted(Box::new(move || now))),
            environment,
            settings,
            has_news: Cell::new(false),
        })
    }
}
