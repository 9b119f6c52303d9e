//! Runs one request against the ledger: its transactions, and what is recorded whatever the outcome.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::clock::Clock;
use super::context::Context;
use super::gather::{Answers, ClientQuery, Machine};
use super::{HookCall, catalog, hooks, reply};
use crate::config::{Environment, Settings};
use crate::domain::{BusName, Caller, Code, Decision, Error, Result, Scope, Token};
use crate::policy::Policies;
use crate::store::{Ledger, MailSignal};

/// No operation needs more than three. Further ones mean that its subject keeps changing.
const MAX_QUERIES: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub scope: Scope,
    pub caller: Caller,
    pub body: Body,
    #[serde(rename = "findings")]
    pub answers: Answers,
    /// The scopes by which a team's server may know the caller's repository. The first that has rules there governs.
    #[serde(default)]
    pub rule_scopes: Vec<Scope>,
    /// Set by a team's server, never by its client.
    #[serde(skip)]
    pub token: Option<Token>,
    /// Known from the route that the request came by.
    #[serde(skip)]
    pub wire: WireVersion,
}

/// A version of the wire between a client and a team's server. A server speaks every one that was released.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WireVersion {
    /// The first release's, which carries Codex's own hook payloads.
    V1,
    #[default]
    V2,
}

impl WireVersion {
    pub const fn path(self) -> &'static str {
        match self {
            Self::V1 => "/rpc/v1",
            Self::V2 => "/rpc/v2",
        }
    }
}

impl Request {
    pub fn new(scope: Scope, caller: Caller, body: Body) -> Self {
        Self {
            scope,
            caller,
            body,
            answers: Answers::default(),
            rule_scopes: vec![],
            token: None,
            wire: WireVersion::default(),
        }
    }

    /// Sends it until it is done, running its queries and effects on `machine`.
    ///
    /// A request that its caller has given up on goes no further than its next query. That keeps a poll from claiming
    /// mail that nobody would see.
    pub fn send_until_done<E: From<Error>>(
        &mut self,
        machine: Option<&Machine>,
        is_abandoned: &dyn Fn() -> bool,
        send: impl Fn(&Self) -> Result<Outcome, E>,
    ) -> Result<Value, E> {
        for _ in 0..MAX_QUERIES {
            match send(self)? {
                Outcome::Done { reply, effects } => {
                    return Ok(self.apply_effects(reply, &effects, machine)?);
                }
                Outcome::Needs(query) => self.answers.gather(&query, machine)?,
            }
            if is_abandoned() {
                return Err(Code::InvalidState
                    .error("The call was cancelled.", "Nothing was written.")
                    .into());
            }
        }
        Err(Code::Busy
            .error(
                "The task kept changing during this call.",
                "Nothing was written. Try again.",
            )
            .into())
    }

    /// The request stands by now, so a effect that fails is a warning in its reply.
    fn apply_effects(
        &mut self,
        mut reply: Value,
        effects: &[ClientQuery],
        machine: Option<&Machine>,
    ) -> Result<Value> {
        for effect in effects {
            match self.answers.gather(effect, machine) {
                // Binding a workstream writes nothing but this.
                Err(error) if matches!(effect, ClientQuery::Rebind(_)) => return Err(error),
                Err(error) => reply::add_late_failure(&mut reply, &error),
                Ok(()) => {}
            }
        }
        Ok(reply)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Tool {
        name: String,
        arguments: Value,
        /// The reply is for a person, so it need not fit a model's context.
        unabridged: bool,
    },
    Hook(Box<HookCall>),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done {
        reply: Value,
        /// What is left for the caller's machine to do, now that the request stands.
        #[serde(rename = "chores")]
        effects: Vec<ClientQuery>,
    },
    /// Nothing was applied. The request is to be sent again, with what this query finds.
    Needs(ClientQuery),
}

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
    pub fn handle(&self, request: &Request, machine: Option<&Machine>) -> Result<Outcome> {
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
    pub effects: RefCell<Vec<ClientQuery>>,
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
    machine: Option<&'a Machine>,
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
