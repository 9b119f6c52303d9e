//! Runs one request against the ledger: its transactions, and what is recorded whatever the outcome.

use std::time::Duration;

use serde_json::json;

use super::abort::Abort;
use super::call::Call;
use super::catalogue::Catalogue;
use super::clock::Clock;
use crate::config::{Environment, Settings};
use crate::domain::Result;
use crate::policy::Policies;
use crate::protocol::{Body, ClientSide, Outcome, Request};
use crate::store::Ledger;

/// The engine for one scope's settings. It is opened for a request, and closed after it.
pub struct Service {
    pub catalogue: &'static Catalogue,
    pub environment: Environment,
    pub settings: Settings,
    pub policies: Policies,
    pub ledger: Ledger,
    pub clock: Clock,
}

impl Service {
    pub fn open(
        catalogue: &'static Catalogue,
        environment: Environment,
        settings: Settings,
        timeout: Duration,
    ) -> Result<Self> {
        Ok(Self {
            catalogue,
            ledger: Ledger::open(&environment.home, timeout)?,
            policies: Policies::new(&environment.home, &settings.policies),
            clock: environment
                .now
                .map_or(Clock::Real, |now| Clock::Scripted(Box::new(move || now))),
            environment,
            settings,
        })
    }

    /// `machine` is the caller's, if it runs in this process. A reader's queries are then answered with no round trip.
    pub fn handle(&self, request: &Request, machine: Option<&dyn ClientSide>) -> Result<Outcome> {
        let call = Call::new(self, request, machine);
        let outcome = match &request.body {
            Body::Tool {
                name, arguments, ..
            } => self.catalogue.find(name)?.run(&call, arguments),
            Body::Hook(hook) => {
                (self.catalogue.answer_hook)(&call, hook).map(|answer| json!(answer))
            }
        };
        match outcome {
            Ok(reply) => Ok(Outcome::Done {
                reply,
                effects: call.pending.effects.take(),
            }),
            Err(Abort::NeedsQuery(query)) => Ok(Outcome::Needs(*query)),
            Err(Abort::Error(error)) => Err(error),
        }
    }
}
