//! Runs one request against the ledger: its transactions, and what is recorded whatever the outcome.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde_json::json;

use super::clock::Clock;
use super::context::Context;
use super::{catalog, hooks};
use crate::config::{Environment, Settings};
use crate::domain::{BusName, Code, Decision, Error, Result};
use crate::policy::Policies;
use crate::protocol::queries::ClientQuery;
use crate::protocol::{Body, ClientEffect, ClientSide, Outcome, Request};
use crate::store::{Ledger, MailSignal};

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

    /// `machine` is the caller's, if that is this one.
    pub fn handle(&self, request: &Request, machine: Option<&dyn ClientSide>) -> Result<Outcome> {
        let call = Call {
            service: self,
            request,
            machine,
            notes: Notes::default(),
        };
        let reply = match &request.body {
            Body::Tool {
                name, arguments, ..
            } => catalog::find(name).and_then(|tool| tool.run(&call, arguments)),
            Body::Hook(hook) => hooks::answer(&call, hook).map(|answer| json!(answer)),
        };
        match call.notes.query.take() {
            Some(query) => Ok(Outcome::Needs(query)),
            None => reply.map(|reply| Outcome::Done {
                reply,
                effects: call.notes.effects.take(),
            }),
        }
    }
}

pub fn errand_outstanding() -> Error {
    Code::Busy.error("An errand is outstanding.", "Try again.")
}

/// What a request picks up on its way, beside its reply.
#[derive(Default)]
pub struct Notes {
    pub query: RefCell<Option<ClientQuery>>,
    pub effects: RefCell<Vec<ClientEffect>>,
    /// Those on the bus to wake once the transaction has ended.
    pub mail_signals: RefCell<Vec<BusName>>,
    pub decisions: RefCell<Vec<Decision>>,
    pub warnings: RefCell<Vec<String>>,
    pub commit_mode: Cell<CommitMode>,
}

/// What becomes of a transaction's writes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CommitMode {
    #[default]
    OnSuccess,
    /// The refusal is itself a result, as a failed check is.
    Always,
    /// The event was delivered before, so it is answered again and recorded no more.
    Never,
}

pub struct Call<'a> {
    pub service: &'a Service,
    pub request: &'a Request,
    machine: Option<&'a dyn ClientSide>,
    pub notes: Notes,
}

impl Call<'_> {
    /// Works on a snapshot. No lock is held, so queries may run at once.
    pub fn read<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        self.service.ledger.read(&self.request.scope, |tx| {
            work(&Context::new(self, tx, self.machine))
        })
    }

    /// As `read`, after ending the leases that are overdue, unless the ledger is read-only here.
    pub fn read_current<T>(&self, work: impl Fn(&Context) -> Result<T>) -> Result<T> {
        let current = self.read(|cx| {
            cx.tx
                .overdue_leases(cx.now)?
                .is_empty()
                .then(|| work(cx))
                .transpose()
        })?;
        current.map(Ok).unwrap_or_else(|| {
            if let Err(error) = self.record(|_| Ok(())) {
                tracing::debug!("overdue leases were left: {error}");
            }
            self.read(work)
        })
    }

    /// One transaction in which policies may be asked.
    pub fn write<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        self.service.policies.warm();
        self.record(work)
    }

    /// One transaction in which no policy is asked. The decisions made so far are stored even if it refuses.
    pub fn record<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        self.require_writer()?;
        // This answer will never be given, so nothing may be written as if it had been.
        if self.notes.query.borrow().is_some() {
            return Err(errand_outstanding());
        }
        let outcome = self.service.ledger.write(&self.request.scope, |tx| {
            let cx = Context::new(self, tx, None);
            cx.follow_clock()?;
            cx.expire_leases()?;
            let outcome = tx.attempt(
                || work(&cx),
                |outcome| match self.notes.commit_mode.get() {
                    CommitMode::OnSuccess => outcome.is_ok(),
                    commit_mode => commit_mode == CommitMode::Always,
                },
            )?;
            if self.notes.commit_mode.take() != CommitMode::Never
                && self.notes.query.borrow().is_none()
            {
                cx.record_decisions()?;
            }
            Ok(outcome)
        });
        self.notes
            .mail_signals
            .take()
            .iter()
            .for_each(|name| MailSignal::send(&self.service.environment.home, name));
        outcome?
    }
}
