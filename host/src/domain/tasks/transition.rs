//! The task state machine. Only `Task::step` changes a task's state.

use crate::domain::{
    AgentId, Candidate, CheckRun, Code, Error, EventKind, Evidence, Lease, Rejection, Result,
    Review, State, Task, TaskId, Timestamp,
};

/// Something that can happen to a task. [`Task::step`] checks that the actor holds the task, where
/// that is needed. Any other authority is for its caller to check.
#[derive(Clone, Debug)]
pub enum Action {
    /// Its last dependency was committed.
    Unlock,
    Claim {
        seconds: u32,
    },
    Start,
    /// hcx blocks it, because its agent had to stop.
    Block(String),
    /// Its holder blocks it, with a question for its parent or the person.
    Ask(String),
    /// The person answers its question, or says what to do about its failure.
    Answer(String),
    /// The holder gives it back, which spends a worker's attempt.
    Release(String),
    /// It is taken from its holder, at no cost in attempts.
    Revoke(String),
    Submit(Candidate),
    /// Its producer hands in the result again, before anyone has checked it.
    Amend(Candidate),
    /// Passes the check gate, if every check in the evidence passed.
    Check(Evidence, Option<String>),
    /// Its files changed after they were checked.
    InvalidateEvidence,
    Verify(String),
    Reject(String),
    /// It conflicts with work that has landed meanwhile, which is no fault of its worker's.
    SendBack(String),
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
            Self::Block(reason) | Self::Ask(reason) => (EventKind::TaskBlocked, Some(reason)),
            Self::Answer(answer) => (EventKind::TaskAnswered, Some(answer)),
            Self::Release(reason) => (EventKind::TaskReleased, Some(reason)),
            Self::Revoke(reason) => (EventKind::LeaseRevoked, Some(reason)),
            Self::Submit(candidate) | Self::Amend(candidate) => {
                (EventKind::ResultSubmitted, Some(&candidate.summary))
            }
            Self::Check(evidence, notes) => match evidence.failure() {
                Some(run) => (EventKind::CheckFailed, Some(&run.name)),
                None => (EventKind::ResultChecked, notes.as_deref()),
            },
            Self::InvalidateEvidence => (EventKind::EvidenceStale, None),
            Self::Verify(notes) => (EventKind::ResultVerified, Some(notes)),
            Self::Reject(notes) | Self::SendBack(notes) => (EventKind::ResultRejected, Some(notes)),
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
            Action::Start
                | Action::Block(_)
                | Action::Ask(_)
                | Action::Release(_)
                | Action::Submit(_)
        ) {
            self.require_holder(actor)?;
        }
        let state = self.state();
        let leased = self.holder().is_some();
        let review = |notes| {
            Some(Review {
                by: actor.clone(),
                notes,
            })
        };
        let is_sent_back = matches!(action, Action::SendBack(_));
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
            (Blocked, Action::Start) => {
                progress.questions.withdraw();
                (Running, None)
            }
            (Leased | Running | Blocked, Action::Ask(question)) => {
                progress.questions.ask(question.clone());
                (Blocked, Some(question))
            }
            (Blocked | Ready | Leased | Running, Action::Answer(answer))
                if progress.questions.open().is_some() || progress.is_answer_fresh =>
            {
                progress.questions.answer(answer);
                progress.is_answer_fresh = !matches!(state, Leased | Running);
                // An answer is no sign of life from the holder, so the lease stays as it is.
                self.version += 1;
                return Ok(());
            }
            (Failed, Action::Answer(instruction)) => {
                progress.questions.instruct(instruction);
                (Failed, progress.reason.clone())
            }
            (Leased | Running | Blocked, Action::Block(reason)) => (Blocked, Some(reason)),
            (Leased | Running | Blocked, Action::Release(reason)) => {
                (self.spend_attempt(), Some(reason))
            }
            (Leased | Running | Blocked, Action::Revoke(reason)) => (Ready, Some(reason)),
            (Checked, Action::Release(_) | Action::Revoke(_)) if leased => {
                progress.lease = None;
                (Checked, None)
            }
            (Leased | Running | Blocked, Action::Submit(candidate))
            | (Candidate, Action::Amend(candidate)) => {
                progress.candidate = Some(candidate);
                progress.questions.withdraw();
                (Candidate, None)
            }
            (Candidate, Action::Check(evidence, notes)) => {
                let passed = evidence.failure().is_none();
                progress.checked = if passed { review(notes) } else { None };
                progress.evidence = Some(evidence);
                if let Some(candidate) = &mut progress.candidate {
                    candidate
                        .denial
                        .take_if(|denial| passed && !denial.needs_operator);
                }
                progress.check_runs += 1;
                (if passed { Checked } else { Candidate }, None)
            }
            (Candidate | Checked | Verified, Action::InvalidateEvidence) => {
                progress.evidence = None;
                progress.checked = None;
                progress.verified = None;
                progress.check_runs += 1;
                (Candidate, None)
            }
            (Checked, Action::Verify(notes)) => {
                progress.verified = review(Some(notes));
                if let Some(candidate) = &mut progress.candidate {
                    candidate.denial = None;
                }
                (Verified, None)
            }
            (Candidate | Checked | Verified, Action::Reject(notes) | Action::SendBack(notes)) => {
                let failed_check = progress
                    .evidence
                    .take()
                    .and_then(|evidence| evidence.failure().cloned());
                // A check that could not start is no fault of the result. The worker may have deleted its program,
                // though, so only the first such rejection in a row is free.
                let is_unstartable = |run: &Option<CheckRun>| {
                    run.as_ref().is_some_and(|run| run.unstartable.is_some())
                };
                let is_free = is_unstartable(&failed_check)
                    && !progress
                        .rejections
                        .last()
                        .is_some_and(|last| is_unstartable(&last.failed_check));
                progress.rejections.push(Rejection {
                    attempt,
                    by: actor.clone(),
                    notes,
                    failed_check,
                });
                progress.check_runs += 1;
                progress.candidate = None;
                progress.checked = None;
                progress.verified = None;
                let next = if is_free || is_sent_back {
                    Ready
                } else {
                    self.spend_attempt()
                };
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
        self.progress.state = state;
        self.progress.is_answer_fresh &= state == State::Ready;
        self.progress.reason = reason;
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
        self.is_parent_reminded = false;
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

#[cfg(test)]
mod tests {
    use State::*;
    use serde_json::json;

    use super::*;
    use crate::domain::{Account, CheckRun, Digest, Progress};

    const STATES: [State; 12] = [
        Pending, Ready, Leased, Running, Blocked, Candidate, Checked, Verified, Committed, Failed,
        Cancelled, Superseded,
    ];
    const HELD: &[State] = &[Leased, Running, Blocked];
    const IN_REVIEW: &[State] = &[Candidate, Checked, Verified];
    const LIVE: &[State] = STATES.split_at(8).0;

    /// The states that an action starts from, and the one that it leads to.
    type Move = (&'static [State], State);

    fn alice() -> AgentId {
        AgentId::Declared("alice".into())
    }

    /// A task with two attempts. Alice holds it if its state has a holder.
    fn task(state: State) -> Task {
        let lease = state.is_held().then(|| Lease {
            holder: alice(),
            seconds: 60,
            until: None,
        });
        let progress = Progress {
            state,
            lease,
            ..Progress::default()
        };
        serde_json::from_value(json!({
            "id": "t1", "mission": "m1", "version": 1, "name": "a", "objective": "b", "role": "luna", "model": "c",
            "effort": "high", "risk": "low", "done_criteria": [], "depends_on": [], "inputs": [], "checks": [],
            "writes": [], "max_attempts": 2, "progress": progress, "account": Account::default(),
            "worker_threads": 0, "reviewer_threads": 0, "request": Digest::default(),
        })).unwrap()
    }

    fn submit() -> Action {
        let candidate = json!({
            "producer": "alice", "summary": "done", "files": [], "artifacts": [], "unresolved": [], "delegated": [],
            "changed_files": false, "request": Digest::default(),
        });
        Action::Submit(serde_json::from_value(candidate).unwrap())
    }

    fn check(passed: bool) -> Action {
        let run = CheckRun {
            name: "test".into(),
            passed,
            exit_code: None,
            seconds: 0,
            output: Digest::default(),
            tail: None,
            unstartable: None,
        };
        Action::Check(
            Evidence {
                digest: Digest::default(),
                checks: vec![run],
            },
            None,
        )
    }

    #[test]
    fn each_action_moves_only_the_states_that_it_should() {
        let why = String::new;
        // Each action, with the states that accept it and where it takes them. Every other state refuses it.
        let table: [(Action, &[Move]); 18] = [
            (Action::Unlock, &[(&[Pending], Ready)]),
            (
                Action::Claim { seconds: 60 },
                &[(&[Ready], Leased), (&[Checked], Checked)],
            ),
            (Action::Start, &[(&[Leased, Blocked], Running)]),
            (Action::Block(why()), &[(HELD, Blocked)]),
            (Action::Ask(why()), &[(HELD, Blocked)]),
            // None of these tasks has asked anything.
            (Action::Answer(why()), &[(&[Failed], Failed)]),
            (Action::Release(why()), &[(HELD, Ready)]),
            (Action::Revoke(why()), &[(HELD, Ready)]),
            (submit(), &[(HELD, Candidate)]),
            (check(true), &[(&[Candidate], Checked)]),
            (check(false), &[(&[Candidate], Candidate)]),
            (Action::InvalidateEvidence, &[(IN_REVIEW, Candidate)]),
            (Action::Verify(why()), &[(&[Checked], Verified)]),
            (Action::Reject(why()), &[(IN_REVIEW, Ready)]),
            (Action::Commit, &[(&[Verified], Committed)]),
            (Action::Fail(why()), &[(LIVE, Failed)]),
            (Action::Cancel(why()), &[(LIVE, Cancelled)]),
            (
                Action::Supersede(TaskId(2), why()),
                &[(LIVE, Superseded), (&[Failed, Cancelled], Superseded)],
            ),
        ];
        for (action, moves) in table {
            for state in STATES {
                let expected = moves
                    .iter()
                    .find(|(from, _)| from.contains(&state))
                    .map(|&(_, to)| to);
                let mut moved = task(state);
                let outcome = moved.step(&alice(), action.clone(), Timestamp(0));
                assert_eq!(
                    outcome.is_ok().then(|| moved.state()),
                    expected,
                    "{action:?} on {state}"
                );
                match expected {
                    Some(_) => assert_eq!(moved.version, 2, "{action:?} on {state}"),
                    None => assert_eq!(
                        json!(moved),
                        json!(task(state)),
                        "{action:?} on {state} was refused, yet wrote"
                    ),
                }
            }
        }
    }

    #[test]
    fn only_the_holder_acts_on_a_held_task() {
        let bob = AgentId::Declared("bob".into());
        for action in [
            Action::Claim { seconds: 60 },
            Action::Start,
            Action::Block(String::new()),
            Action::Release(String::new()),
            submit(),
        ] {
            for &state in HELD {
                let code = task(state)
                    .step(&bob, action.clone(), Timestamp(0))
                    .map_err(|it| it.code);
                assert_eq!(code, Err(Code::LeaseConflict), "{action:?} on {state}");
            }
        }
    }

    #[test]
    fn a_release_or_a_rejection_spends_an_attempt_and_a_revocation_does_not() {
        let why = String::new;
        for (state, action, spent, expected) in [
            (Running, Action::Release(why()), 0, (Ready, 1)),
            (Running, Action::Release(why()), 1, (Failed, 2)),
            (Candidate, Action::Reject(why()), 0, (Ready, 1)),
            (Verified, Action::Reject(why()), 1, (Failed, 2)),
            (Running, Action::Revoke(why()), 1, (Ready, 1)),
            (Verified, Action::InvalidateEvidence, 1, (Candidate, 1)),
        ] {
            let mut task = task(state);
            task.progress.attempts_spent = spent;
            task.step(&alice(), action.clone(), Timestamp(0)).unwrap();
            assert_eq!(
                (task.state(), task.progress.attempts_spent),
                expected,
                "{action:?} after {spent}"
            );
        }
    }

    #[test]
    fn a_lease_runs_except_while_its_task_is_blocked() {
        let mut task = task(Ready);
        for (action, second, ends) in [
            (Action::Claim { seconds: 60 }, 0, Some(60)),
            (Action::Start, 10, Some(70)),
            (Action::Block(String::new()), 20, None),
            (Action::Start, 500, Some(560)),
            (submit(), 510, None),
        ] {
            task.step(&alice(), action.clone(), Timestamp(second * 1000))
                .unwrap();
            assert_eq!(
                task.lease_ends(),
                ends.map(|it| Timestamp(it * 1000)),
                "{action:?}"
            );
        }
    }
}
