//! What a request collects on its way, besides its reply.

use std::cell::{Cell, RefCell};

use crate::domain::{Approval, Decision};
use crate::protocol::ClientEffect;

#[derive(Clone, Default)]
pub struct Pending {
    /// The version at which the caller expects to find what it changes.
    pub(super) expected_version: Cell<Option<u64>>,
    pub(super) effects: RefCell<Vec<ClientEffect>>,

    /// The policies' decisions, which the next write transaction stores.
    pub(super) decisions: RefCell<Vec<Decision>>,
    /// The requests that wait for a person. They are stored with the decisions, since the call itself is refused.
    pub(super) requests: RefCell<Vec<Approval>>,
    pub(super) warnings: RefCell<Vec<String>>,
    pub(super) commit_mode: Cell<CommitMode>,
}

/// When the writes of an operation are kept.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CommitMode {
    #[default]
    OnSuccess,
    /// They are kept even if it refuses, because the refusal is itself a result, as a failed check is.
    Always,
}

impl Pending {
    /// Forgets what has been collected since `earlier` was cloned.
    pub(super) fn reset_to(&self, earlier: &Self) {
        let Self {
            expected_version: _,
            effects,
            decisions,
            requests,
            warnings,
            commit_mode,
        } = earlier.clone();
        self.effects.swap(&effects);
        self.decisions.swap(&decisions);
        self.requests.swap(&requests);
        self.warnings.swap(&warnings);
        self.commit_mode.swap(&commit_mode);
    }

    /// Drops what the policies have said so far, for a call that turns out not to count.
    pub fn forget_rulings(&self) {
        self.decisions.take();
        self.requests.take();
        self.warnings.take();
    }

    /// Has these stored by the next write transaction.
    pub fn note_decisions(&self, decisions: Vec<Decision>) {
        self.decisions.borrow_mut().extend(decisions);
    }

    pub fn note_request(&self, approval: Approval) {
        self.requests.borrow_mut().push(approval);
    }

    /// Whether this call has been refused in order to ask a person.
    pub fn has_requests(&self) -> bool {
        !self.requests.borrow().is_empty()
    }

    pub(super) fn warn(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}
