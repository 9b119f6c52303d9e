//! The task state machine. Only `Task::step` changes a task's state.

use super::{
    AgentId, Candidate, Code, Error, EventKind, Evidence, Lease, Rejection, Result, Review, State,
    Task, TaskId, Timestamp,
};

/// The actor's authority over the task, beyond holding it, is for the caller to check.
#[derive(Clone, Debug)]
pub enum Action {
    /// Its last dependency was committed.
    Unlock,
    Claim {
        seconds: u32,
    },
    Start,
    Block(String),
    /// The holder gives it back, which spends a worker's attempt.
    Release(String),
    /// It is taken from its holder, at no cost in attempts.
    Revoke(String),
    Submit(Candidate),
    /// Passes the check gate, if every check in the evidence passed.
    Check(Evidence, Option<String>),
    /// Its files changed after they were checked.
    InvalidateEvidence,
    Verify(String),
    Reject(String),
    Commit,
    Fail(String),
    Cancel(String),
    Supersede(TaskId, String),
}

impl Action {
    /// The event that records it, and the text that goes with it.
    pub fn event(&self) -> (EventKind, Option<&str>) {
        match self {
            Self::Unlock => (EventKind::TaskReady, None),
            Self::Claim { .. } => (EventKind::TaskClaimed, None),
            Self::Start => (EventKind::TaskStarted, None),
            Self::Block(reason) => (EventKind::TaskBlocked, Some(reason)),
            Self::Release(reason) => (EventKind::TaskReleased, Some(reason)),
            Self::Revoke(reason) => (EventKind::LeaseRevoked, Some(reason)),
            Self::Submit(candidate) => (EventKind::ResultSubmitted, Some(&candidate.summary)),
            Self::Check(evidence, notes) => match evidence.failure() {
                Some(run) => (EventKind::CheckFailed, Some(&run.name)),
                None => (EventKind::ResultChecked, notes.as_deref()),
            },
            Self::InvalidateEvidence => (EventKind::EvidenceStale, None),
            Self::Verify(notes) => (EventKind::ResultVerified, Some(notes)),
            Self::Reject(notes) => (EventKind::ResultRejected, Some(notes)),
            Self::Commit => (EventKind::TaskCommitted, None),
            Self::Fail(reason) => (EventKind::TaskFailed, Some(reason)),
            Self::Cancel(reason) => (EventKind::TaskCancelled, Some(reason)),
            Self::Supersede(_, reason) => (EventKind::TaskSuperseded, Some(reason)),
        }
    }
}

impl Task {
    /// Applies `action`, or refuses it and changes nothing.
    pub fn step(&mut self, actor: &AgentId, action: Action, now: Timestamp) -> Result<()> {
        use State::*;
        if matches!(
            action,
            Action::Start | Action::Block(_) | Action::Release(_) | Action::Submit(_)
        ) {
            self.require_holder(actor)?;
        }
        let (state, leased) = (self.state(), self.holder().is_some());
        let review = |notes| {
            Some(Review {
                by: actor.clone(),
                notes,
            })
        };
        let attempt = self.attempt();
        let progress = &mut self.progress;
        let (next, reason) = match (state, action) {
            (Pending, Action::Unlock) => (Ready, None),
            (_, Action::Claim { .. }) if leased => return Err(self.held_by_another()),
            (Ready | Checked, Action::Claim { seconds }) => {
                progress.lease = Some(Lease {
                    holder: actor.clone(),
                    seconds,
                    until: None,
                });
                if state == Ready && !progress.producers.contains(actor) {
                    progress.producers.push(actor.clone());
                }
                self.account.started_at.get_or_insert(now);
                (
                    if state == Ready { Leased } else { Checked },
                    progress.reason.clone(),
                )
            }
            (Leased, Action::Start) => (Running, progress.reason.clone()),
            (Blocked, Action::Start) => (Running, None),
            (Leased | Running | Blocked, Action::Block(reason)) => (Blocked, Some(reason)),
            (Leased | Running | Blocked, Action::Release(reason)) => {
                (self.spend_attempt(), Some(reason))
            }
            (Leased | Running | Blocked, Action::Revoke(reason)) => (Ready, Some(reason)),
            (Checked, Action::Release(_) | Action::Revoke(_)) if leased => {
                progress.lease = None;
                (Checked, None)
            }
            (Leased | Running | Blocked, Action::Submit(candidate)) => {
                progress.candidate = Some(candidate);
                (Candidate, None)
            }
            (Candidate, Action::Check(evidence, notes)) => {
                let passed = evidence.failure().is_none();
                progress.checked = review(notes).filter(|_| passed);
                progress.evidence = Some(evidence);
                progress.check_runs += 1;
                (if passed { Checked } else { Candidate }, None)
            }
            (Candidate | Checked | Verified, Action::InvalidateEvidence) => {
                (progress.evidence, progress.checked, progress.verified) = (None, None, None);
                progress.check_runs += 1;
                (Candidate, None)
            }
            (Checked, Action::Verify(notes)) => {
                progress.verified = review(Some(notes));
                (Verified, None)
            }
            (Candidate | Checked | Verified, Action::Reject(notes)) => {
                let failed_check = progress
                    .evidence
                    .take()
                    .and_then(|evidence| evidence.failure().cloned());
                progress.rejections.push(Rejection {
                    attempt,
                    by: actor.clone(),
                    notes,
                    failed_check,
                });
                progress.check_runs += 1;
                (progress.candidate, progress.checked, progress.verified) = (None, None, None);
                let next = self.spend_attempt();
                (
                    next,
                    (next == Failed).then(|| "Its last attempt was rejected.".into()),
                )
            }
            (Verified, Action::Commit) => {
                progress.committed_by = Some(actor.clone());
                (Committed, None)
            }
            (_, Action::Fail(reason)) if state.is_live() => (Failed, Some(reason)),
            (_, Action::Cancel(reason)) if state.is_live() => (Cancelled, Some(reason)),
            (_, Action::Supersede(by, reason)) if !matches!(state, Committed | Superseded) => {
                progress.superseded_by = Some(by);
                (Superseded, Some(reason))
            }
            _ => return Err(self.wrong_state()),
        };
        self.enter(next, reason, now);
        Ok(())
    }

    fn spend_attempt(&mut self) -> State {
        self.progress.attempts_spent += 1;
        if self.progress.attempts_spent < self.max_attempts {
            State::Ready
        } else {
            State::Failed
        }
    }

    fn enter(&mut self, state: State, reason: Option<String>, now: Timestamp) {
        (self.progress.state, self.progress.reason) = (state, reason);
        self.progress
            .lease
            .take_if(|_| !state.is_held() && state != State::Checked);
        if let Some(lease) = &mut self.progress.lease {
            lease.until = (state != State::Blocked).then(|| now.plus_seconds(lease.seconds));
        }
        if !state.is_live() {
            self.account.ended_at.get_or_insert(now);
        }
        self.spawned_at = None;
        self.version += 1;
    }

    pub fn require_live(&self) -> Result<()> {
        if self.state().is_live() {
            Ok(())
        } else {
            Err(self.wrong_state())
        }
    }

    pub fn require_holder(&self, actor: &AgentId) -> Result<()> {
        match self.holder() {
            Some(holder) if holder == actor => Ok(()),
            Some(_) => Err(self.held_by_another()),
            None if self.state() == State::Ready => Code::LeaseConflict.refuse(
                format!("You hold no lease on {}, which is ready.", self.id),
                "Call task_claim, then try again.",
            ),
            None => Err(self.wrong_state()),
        }
    }

    pub fn held_by_another(&self) -> Error {
        let holder = self.holder().map(AgentId::to_string).unwrap_or_default();
        Code::LeaseConflict.error(
            format!("{} is held by {holder}.", self.id),
            "Leave it to its holder.",
        )
    }

    pub fn wrong_state(&self) -> Error {
        let hint = match self.state() {
            State::Pending => "Wait until its dependencies are committed.",
            State::Ready => "It needs a worker; task_get gives the spawn.",
            State::Leased | State::Running => "Wait for its result.",
            State::Blocked => {
                "Its holder resumes it with task_start; its parent can call task_release."
            }
            State::Candidate | State::Checked => {
                "It awaits result_verify, by someone who did not produce it."
            }
            State::Verified => "Its parent commits it with task_commit.",
            State::Committed => "It is done. Allocate a new task for further work.",
            State::Failed | State::Cancelled => {
                "Stop working on it. Its parent can replace it with task_supersede."
            }
            State::Superseded => "Stop working on it; task_get names its replacement.",
        };
        Code::InvalidState.error(format!("{} is {}.", self.id, self.state()), hint)
    }
}
