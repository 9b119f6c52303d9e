//! What an operation sees of the world during one transaction.

use serde_json::Value;

use super::abort::Abort;
use super::catch;
use super::pending::{CommitMode, Pending};
use super::service::Service;
use crate::config::{Environment, Settings};
use crate::conventions::{self, Conventions};
use crate::domain::{
    Agent, AgentId, Caller, Code, Event, EventKind, Result, Scope, Subject, Timestamp,
};
use crate::protocol::queries::Query;
use crate::protocol::{ClientEffect, ClientSide, Request};
use crate::store::Tx;

pub struct Context<'a> {
    pub tx: &'a Tx<'a>,
    pub now: Timestamp,
    pub caller: &'a Caller,
    pub settings: &'a Settings,
    pub environment: &'a Environment,
    pub service: &'a Service,
    pub request: &'a Request,
    pub pending: &'a Pending,
    /// The client, if it runs in this process. It is None in a write transaction, since a query may
    /// be slow.
    machine: Option<&'a dyn ClientSide>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        service: &'a Service,
        request: &'a Request,
        pending: &'a Pending,
        tx: &'a Tx<'a>,
        machine: Option<&'a dyn ClientSide>,
    ) -> Self {
        let settings = &service.settings;
        let environment = &service.environment;
        Self {
            tx,
            now: service.clock.now(tx),
            caller: &request.caller,
            settings,
            environment,
            service,
            request,
            pending,
            machine,
        }
    }

    /// The caller's record in the ledger, updated with what Codex says about it in this request.
    pub fn me(&self) -> Result<Agent> {
        let mut agent = self.tx.agent(&self.caller.id)?;
        agent.seen.update(self.caller.thread_info.clone());
        Ok(agent)
    }

    /// What the caller's host calls things.
    pub fn conventions(&self) -> &'static Conventions {
        conventions::of(self.caller.thread_info.host.unwrap_or_default())
    }

    pub fn is_operator(&self) -> bool {
        self.caller.id == AgentId::Operator
    }

    /// Gets a fact that only the caller's machine can find out.
    ///
    /// If the request does not hold the answer yet, this returns [`Abort::NeedsQuery`]. The transaction is then undone,
    /// and the operation starts again once the client has answered.
    pub fn need<Q: Query>(&self, query: Q) -> Result<Q::Answer, Abort> {
        if let Some(answer) = self.request.answers.get(&query)? {
            return Ok(answer);
        }
        match self.machine {
            Some(machine) => Ok(serde_json::from_value(machine.answer(&query.into())?)?),
            None => Err(Abort::NeedsQuery(Box::new(query.into()))),
        }
    }

    /// Runs a step whose failure the caller can live with. If it fails, its writes are undone and the transaction goes on.
    pub fn attempt<T>(&self, step: impl FnOnce() -> Result<T, Abort>) -> Result<Result<T>, Abort> {
        catch(self.tx.attempt(step, Result::is_ok)?)
    }

    /// Has the client apply this effect once the request has succeeded.
    pub fn afterwards(&self, effect: ClientEffect) {
        self.pending.effects.borrow_mut().push(effect);
    }

    /// Runs `work` on another scope's rows, in the same transaction.
    pub fn within<T>(&self, scope: &Scope, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        work(&Context {
            tx: &self.tx.within(scope)?,
            ..*self
        })
    }

    /// The same context, for a step that is taken on another caller's behalf.
    pub fn on_behalf_of<'b>(&'b self, caller: &'b Caller) -> Context<'b> {
        Context { caller, ..*self }
    }

    pub fn set_commit_mode(&self, commit_mode: CommitMode) {
        self.pending.commit_mode.set(commit_mode);
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.pending.warn(warning.into());
    }

    /// How many rows a list may hold, given how many the caller asked for.
    pub fn row_limit(&self, asked: u32) -> u32 {
        const MAX_ROWS: u32 = 10_000;
        if asked > MAX_ROWS {
            self.warn(format!(
                "A list holds at most {MAX_ROWS} rows. `hcx export` prints them all."
            ));
        }
        asked.min(MAX_ROWS)
    }

    /// Records something that the caller did.
    pub fn log(&self, subject: impl Into<Subject>, kind: EventKind, data: Value) -> Result<()> {
        self.log_as(Some(&self.caller.id), subject, kind, data)
    }

    pub fn log_as(
        &self,
        actor: Option<&AgentId>,
        subject: impl Into<Subject>,
        kind: EventKind,
        data: Value,
    ) -> Result<()> {
        let mut data = super::reply::without_nulls(data);
        if let (Some(AgentId::Operator), Some(token)) = (actor, &self.request.token) {
            data["token"] = token.name.to_string().into();
        }
        self.service.has_news.set(true);
        self.tx.append(&Event {
            at: self.now,
            subject: subject.into(),
            actor: actor.cloned(),
            kind,
            data,
        })
    }

    /// Refuses the call if it has an `expected_version` that is not `version`.
    pub fn require_version(&self, owner: impl std::fmt::Display, version: u32) -> Result<()> {
        match self.pending.expected_version.get() {
            Some(expected) if expected != u64::from(version) => Code::Conflict.refuse(
                format!("{owner} is at version {version}, not {expected}."),
                "Read it again, and decide whether the call still applies.",
            ),
            _ => Ok(()),
        }
    }
}
