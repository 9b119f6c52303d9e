//! One request on its way through the engine, and the transactions that it runs.

use std::time::Instant;

use serde_json::json;

use super::abort::{Abort, catch};
use super::access::require_writer;
use super::context::Context;
use super::pending::{CommitMode, Pending};
use super::service::Service;
use crate::domain::{Approval, EventKind, PolicyVerdict, Result, ThreadId};
use crate::protocol::{ClientSide, Request};
use crate::store::Tx;

/// The steps that features need to have run around any operation.
pub struct Housekeeping {
    /// Runs at the start of every write transaction. What it writes is kept even if the operation is then refused.
    pub before_transaction: fn(&Context) -> Result<()>,
    /// Whether `before_transaction` has work to do that would change what a reader sees.
    pub is_due: fn(&Context) -> Result<bool>,
    /// Runs ahead of each operation that writes, as part of it.
    pub before_operation: fn(&Context) -> Result<(), Abort>,
    /// The name by which a person knows a thread. A reply for a person carries one for each thread in it.
    pub name_thread: fn(&Context, &ThreadId) -> Result<String>,
}

pub struct Call<'a> {
    pub service: &'a Service,
    pub request: &'a Request,
    machine: Option<&'a dyn ClientSide>,
    pub(super) housekeeping: &'a Housekeeping,
    pub pending: Pending,
    /// When the request began to wait for mail, if this is not its first run.
    pub waiting_since: Option<Instant>,
    /// Present if it shares one write transaction with other requests, in place of having its own.
    pub(super) shared: Option<&'a Tx<'a>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        housekeeping: &'a Housekeeping,
        service: &'a Service,
        request: &'a Request,
        machine: Option<&'a dyn ClientSide>,
    ) -> Self {
        Self {
            service,
            request,
            machine,
            housekeeping,
            pending: Pending::default(),
            waiting_since: None,
            shared: None,
        }
    }

    fn context(&'a self, tx: &'a Tx, machine: Option<&'a dyn ClientSide>) -> Context<'a> {
        Context::new(self.service, self.request, &self.pending, tx, machine)
    }

    /// Runs `work` on a snapshot. No lock is held, so a client in this process answers its queries at once.
    pub fn read<T>(&self, work: impl FnOnce(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        if let Some(tx) = self.shared {
            return work(&self.context(tx, None));
        }
        self.service.ledger.read(&self.request.scope, |tx| {
            Ok(work(&self.context(tx, self.machine)))
        })?
    }

    /// Like [`Self::read`], but does any housekeeping that is due first, so that an expired lease is not shown as held.
    pub fn read_current<T>(&self, work: impl Fn(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        let current = self.read(|cx| {
            if (self.housekeeping.is_due)(cx)? {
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
    pub fn write<T>(&self, work: impl Fn(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        self.service.policies.warm();
        self.record(work)
    }

    /// Runs one write transaction that asks no policy. The decisions made so far are stored even if `work` refuses.
    pub fn record<T>(&self, work: impl Fn(&Context) -> Result<T, Abort>) -> Result<T, Abort> {
        require_writer(self.request)?;
        let before = self.pending.clone();
        let write = |tx: &Tx| {
            let cx = self.context(tx, None);
            let outcome = tx.attempt(
                || work(&cx),
                |outcome| match outcome {
                    Ok(_) => true,
                    Err(Abort::Error(_)) => self.pending.commit_mode.take() == CommitMode::Always,
                    Err(Abort::NeedsQuery(_) | Abort::AwaitsMail(_)) => false,
                },
            )?;

            if !matches!(outcome, Err(Abort::NeedsQuery(_))) {
                cx.store_rulings()?;
            }
            Ok::<_, Abort>(outcome)
        };
        if let Some(tx) = self.shared {
            return tx.attempt(|| write(tx), Result::is_ok)??;
        }
        self.service.ledger.write(&self.request.scope, |tx| {
            // The store may start a transaction again, and nothing of the first try may remain.
            self.pending.reset_to(&before);
            self.keep_house(tx)?;
            write(tx)
        })?
    }

    pub(super) fn keep_house(&self, tx: &Tx) -> Result<()> {
        (self.housekeeping.before_transaction)(&self.context(tx, None))
    }
}

impl Context<'_> {
    /// Stores the policies' decisions so far, and the requests that they have left to a person.
    pub fn store_rulings(&self) -> Result<()> {
        store_decisions(self)?;
        store_requests(self, self.pending.requests.take())
    }
}

/// A denial that took effect goes into the audit log too.
fn store_decisions(cx: &Context) -> Result<()> {
    for decision in cx.pending.decisions.take() {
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

fn store_requests(cx: &Context, requests: Vec<Approval>) -> Result<()> {
    for mut approval in requests {
        approval.asked_at.insert(0, cx.now);
        approval.asked_at.truncate(20);
        if cx.tx.approval(approval.id)?.is_none() {
            let data = json!({ "approval": approval.id, "text": approval.action, "request": approval.request });
            cx.log(approval.subject(), EventKind::ApprovalAsked, data)?;
        }
        cx.tx.save_approval(&approval)?;
    }
    Ok(())
}
