//! What a request runs against: the ledger, the settings and policies of its scope, and the clock.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use crate::config::{Environment, Settings};
use crate::domain::{Result, Scope};
use crate::embedding::Embedder;
use crate::policy::Policies;
use crate::store::Ledger;

/// All that a request needs beside the ledger: the settings, the loaded policies, the connection and the clock.
/// It lasts for one request. A server builds it from parts that it keeps.
pub struct Service {
    pub environment: Environment,
    pub settings: Arc<Settings>,
    pub policies: Policies,
    pub ledger: Ledger,
    pub clock: Clock,
    /// Whether the request has done something that may need the person, or that they would want to hear of.
    pub has_news: Cell<bool>,
    pub embedder: Embedder,
    /// Whether the request has left or met a memory that has no vector yet. They are then made in the background.
    pub lacks_vectors: Cell<bool>,
}

impl Service {
    /// Whether the `notify` command may have something to be given, now that the request is over.
    pub fn should_notify(&self) -> bool {
        self.has_news.get() && !self.settings.notify.is_empty()
    }

    /// Makes sure that what was erased from the scope is gone from the ledger's file, and stays gone after a restore.
    pub fn finish_erasing(&self, scope: &Scope) -> Result<()> {
        let listed = self
            .ledger
            .list_withdrawals_in(&self.environment.home, std::slice::from_ref(scope));
        self.ledger.scrub().and(listed)
    }

    pub fn open(
        environment: Environment,
        settings: impl Into<Arc<Settings>>,
        timeout: Duration,
    ) -> Result<Self> {
        let (ledger, settings) = (Ledger::open(&environment, timeout)?, settings.into());
        let policies = Policies::new(&environment.home, &settings.policies);
        Ok(Self::new(environment, settings, policies, ledger))
    }

    pub fn new(
        environment: Environment,
        settings: Arc<Settings>,
        policies: Policies,
        ledger: Ledger,
    ) -> Self {
        Self {
            clock: environment
                .now
                .map_or(Clock::Real, |now| Clock::Scripted(Box::new(move || now))),
            environment,
            settings,
            policies,
            ledger,
            has_news: Cell::new(false),
            embedder: Embedder::default(),
            lacks_vectors: Cell::new(false),
        }
    }
}
