//! One request on its way through the engine, and the transactions that it runs.

use std::cell::{Cell, RefCell};

use serde_json::json;

use super::abort::{Abort, catch};
use super::access::require_writer;
use super::context::Context;
use super::service::Service;
use crate::domain::{Decision, EventKind, PolicyVerdict, Result};
use crate::protocol::{ClientEffect, ClientSide, Request};

pub struct Call<'a> {
    pub service: &'a Service,
    pub request: &'a Request,
    machine: Option<&'a dyn ClientSide>,
    pub(super) pending: Pending,
}

/// What a request collects on its way, besides its reply.
#[derive(Default)]
pub(super) struct Pending {
    pub effects: RefCell<Vec<ClientEffect>>,
    /// Work to do beside the ledger once the present transaction has ended.
    pub after_transaction: RefCell<Vec<Box<dyn FnOnce()>>>,
    /// The policies' decisions, which the next write transaction stores.
    pub decisions: RefCell<Vec<Decision>>,
    pub warnings: RefCell<Vec<String>>,
    pub commit_mode: Cell<CommitMode>,
}

/// When the writes of an operation are kept.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CommitMode {
    #[default]
    OnSuccess,
    /// They are kept even if it refuses, because the refusal is itself a result, as a failed check is.
    Always,
    /// They are dropped, with its policy decisions. This is for an event that has been delivered before.
    Never,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        service: &'a Service,
        request: &'a Request,
        machine: Option<&'a dyn ClientSide>,
    ) -> Self {
        Self {
            service,
            request,
            machine,
            pending: Pending::default(),
        }
    }

    /// Runs `work` on a snapshot. No lock is held, so a client in this process answers its queries at once.
    pub fn read<T>(&self, work: impl FnOnce(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        self.service.ledger.read(&self.request.scope, |tx| {
            Ok(work(&Context::new(self, tx, self.machine)))
        })?
    }

    /// Like [`Self::read`], but does any housekeeping that is due first, so that an expired lease is not shown as held.
    pub fn read_current<T>(&self, work: impl Fn(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        let current = self.read(|cx| {
            if (self.service.catalogue.needs_housekeeping)(cx)? {
                return Ok(None);
            }
            work(cx).map(Some)
        })?;
        if let Some(value) = current {
            return Ok(value);
        }
        // From a sandboxed shell the ledger is read-only, and a reader must still get its answer.
        if let Err(error) = catch(self.record(|_| Ok(())))? {
            tracing::debug!("housekeeping was left undone: {error}");
        }
        self.read(work)
    }

    /// Runs one write transaction in which policies may be asked. They are compiled first, outside the lock.
    pub fn write<T>(&self, work: impl FnOnce(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        self.service.policies.warm();
        self.record(work)
    }

    /// Runs one write transaction that asks no policy. The decisions made so far are stored even if `work` refuses.
    pub fn record<T>(&self, work: impl FnOnce(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        require_writer(self.request)?;
        let outcome = self.service.ledger.write(&self.request.scope, |tx| {
            let cx = Context::new(self, tx, None);
            (self.service.catalogue.housekeep)(&cx)?;

            let mode = || self.pending.commit_mode.get();
            let outcome = tx.attempt(
                || work(&cx),
                |outcome| match outcome {
                    Ok(_) => mode() != CommitMode::Never,
                    Err(Abort::Error(_)) => mode() == CommitMode::Always,
                    Err(Abort::NeedsQuery(_)) => false,
                },
            )?;

            let starts_again = matches!(outcome, Err(Abort::NeedsQuery(_)));
            if self.pending.commit_mode.take() != CommitMode::Never && !starts_again {
                store_decisions(&cx)?;
            }
            Ok::<_, Abort>(outcome)
        });
        for work in self.pending.after_transaction.take() {
            work();
        }
        outcome?
    }

    /// Runs `work` once the present transaction has ended, whether or not it was committed.
    pub fn after_transaction(&self, work: impl FnOnce() + 'static) {
        self.pending
            .after_transaction
            .borrow_mut()
            .push(Box::new(work));
    }

    /// Has these stored by the next write transaction.
    pub fn note_decisions(&self, decisions: Vec<Decision>) {
        self.pending.decisions.borrow_mut().extend(decisions);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.pending.warnings.take()
    }
}

/// Stores the pending decisions. A denial that took effect goes into the audit log too.
fn store_decisions(cx: &Context) -> Result<()> {
    for decision in cx.call.pending.decisions.take() {
        cx.tx.record_decision(&decision, &cx.caller.id, cx.now)?;
        let kind = match decision.verdict {
            PolicyVerdict::Deny if decision.enforced => EventKind::PolicyDenied,
            PolicyVerdict::Failed if decision.enforced => EventKind::PolicyFailed,
            _ => continue,
        };
        let data =
            json!({ "policy": decision.policy, "rule": decision.rule, "text": decision.message });
        cx.log(decision.subject, kind, data)?;
    }
    Ok(())
}
