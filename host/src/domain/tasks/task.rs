//! What a task is. `transition` holds how it moves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Account, AgentId, CheckRun, Digest, Duty, Evidence, MissionId, ProjectPath, Questions, Result,
    TaskId, Timestamp, Workplace, WriteScope,
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Pending,
    Ready,
    Leased,
    Running,
    Blocked,
    Candidate,
    Checked,
    Verified,
    Committed,
    Failed,
    Cancelled,
    Superseded,
}

impl State {
    pub fn is_live(self) -> bool {
        !matches!(
            self,
            Self::Committed | Self::Failed | Self::Cancelled | Self::Superseded
        )
    }

    pub fn is_held(self) -> bool {
        matches!(self, Self::Leased | Self::Running | Self::Blocked)
    }

    pub fn awaits_review(self) -> bool {
        matches!(self, Self::Candidate | Self::Checked | Self::Verified)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub holder: AgentId,
    pub seconds: u32,
    /// None while the task is blocked.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubmittedFile {
    pub path: ProjectPath,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub producer: AgentId,
    pub summary: String,
    pub files: Vec<SubmittedFile>,
    pub artifacts: Vec<Digest>,
    pub unresolved: Vec<String>,
    /// The paths that its committed children's evidence covered. Its own checks vouch for those
    /// too.
    pub delegated: Vec<ProjectPath>,
    /// None when it came from a client with no files of its own.
    pub workplace: Option<Workplace>,
    /// Whether any of the task's files or `writes` changed after the task began.
    pub changed_files: bool,
    /// Whether snapshots cover it. Without them, hcx knows only the files that its producer named.
    #[serde(default)]
    pub has_snapshots: bool,
    /// The digest of the request that submitted it, by which a repeat is recognised.
    pub request: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<StandingApproval>,
}

/// A policy's latest refusal to let a result pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Denial {
    pub message: String,
    /// Whether only the person can pass the result. Otherwise the agents can do so, by another way.
    pub needs_operator: bool,
}

/// The person's approval of a result whose files are on another machine. An agent there runs the checks, and it then
/// takes effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandingApproval {
    pub notes: String,
    /// The digest of the changes that the person saw. It covers no others.
    pub changes: Digest,
}

/// Who passed a result at the check gate or the verify gate.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub by: AgentId,
    pub notes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    pub attempt: u32,
    pub by: AgentId,
    pub notes: String,
    pub failed_check: Option<CheckRun>,
}

/// Everything that `Task::step` decides.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    pub attempts_spent: u32,
    /// The worker's lease, or on a checked task the reviewer's.
    pub lease: Option<Lease>,
    /// Why it was blocked, given back or ended.
    pub reason: Option<String>,
    pub producers: Vec<AgentId>,
    pub candidate: Option<Candidate>,
    pub evidence: Option<Evidence>,
    /// Counts the runs of its checks, so that an old run's outcome is never taken for a new one's.
    pub check_runs: u32,
    pub checked: Option<Review>,
    pub verified: Option<Review>,
    pub committed_by: Option<AgentId>,
    pub rejections: Vec<Rejection>,
    #[serde(default, skip_serializing_if = "Questions::is_empty")]
    pub questions: Questions,
    /// Whether the person may still correct their last answer, because no worker has gone on with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_answer_fresh: bool,
    pub superseded_by: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub mission: MissionId,
    pub parent: Option<TaskId>,
    pub version: u32,
    pub name: String,
    pub objective: String,
    pub role: String,
    pub model: String,
    pub effort: String,
    pub risk: Risk,
    pub done_criteria: Vec<String>,
    pub depends_on: Vec<TaskId>,
    pub inputs: Vec<Digest>,
    pub checks: Vec<String>,
    pub writes: Vec<ProjectPath>,
    /// More files that it may edit, as patterns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write_patterns: Vec<String>,
    /// The worktree that it is to be done in, if that is not its worker's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workplace>,
    /// Present if `workspace` is a private copy that was made for this task. It is the tree that was copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merges_into: Option<Workplace>,
    pub max_attempts: u32,
    pub progress: Progress,
    pub account: Account,
    /// How many worker and reviewer threads have started for it. Codex refuses a name twice, so the
    /// count goes into the next name.
    pub worker_threads: u32,
    pub reviewer_threads: u32,
    /// When Codex accepted a spawn whose thread has not claimed the task yet.
    pub spawned_at: Option<Timestamp>,
    /// Whether its parent knows that it needs an agent now, and so is not to be reminded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_parent_reminded: bool,
    /// The digest of the request that allocated it, by which a repeat is recognised.
    pub request: Digest,
}

impl Task {
    pub fn state(&self) -> State {
        self.progress.state
    }

    pub fn attempt(&self) -> u32 {
        self.progress
            .attempts_spent
            .saturating_add(1)
            .min(self.max_attempts)
    }

    pub fn holder(&self) -> Option<&AgentId> {
        self.progress.lease.as_ref().map(|lease| &lease.holder)
    }

    pub fn worker(&self) -> Option<&AgentId> {
        if self.state().is_held() {
            self.holder()
        } else {
            None
        }
    }

    pub fn reviewer(&self) -> Option<&AgentId> {
        if self.state() == State::Checked {
            self.holder()
        } else {
            None
        }
    }

    /// The question that holds it up. It stays open when its worker's session ends.
    pub fn open_question(&self) -> Option<&str> {
        let waits = matches!(self.state(), State::Blocked | State::Ready);
        self.progress.questions.open().filter(|_| waits)
    }

    pub fn denial(&self) -> Option<&Denial> {
        let candidate = self.progress.candidate.as_ref()?;
        candidate
            .denial
            .as_ref()
            .filter(|_| self.state().awaits_review())
    }

    pub fn standing_approval(&self) -> Option<&StandingApproval> {
        let candidate = self.progress.candidate.as_ref()?;
        candidate
            .approval
            .as_ref()
            .filter(|_| self.state().awaits_review())
    }

    /// Whether a policy has left its result to the person.
    pub fn awaits_operator(&self) -> bool {
        self.denial().is_some_and(|denial| denial.needs_operator)
    }

    /// The check that its result failed, while that result waits for a verdict.
    pub fn failed_check(&self) -> Option<&CheckRun> {
        let evidence = self.progress.evidence.as_ref()?;
        evidence
            .failure()
            .filter(|_| self.state() == State::Candidate)
    }

    pub fn lease_ends(&self) -> Option<Timestamp> {
        self.progress.lease.as_ref()?.until
    }

    /// The kind of agent that it needs now, if any.
    pub fn needed_duty(&self) -> Option<Duty> {
        match self.state() {
            State::Ready => Some(Duty::Work),
            State::Checked if self.holder().is_none() => Some(Duty::Review),
            _ => None,
        }
    }

    /// What an agent that starts for it now is there to do.
    pub fn next_duty(&self) -> Duty {
        if self.state().awaits_review() {
            Duty::Review
        } else {
            Duty::Work
        }
    }

    pub fn role_for(&self, duty: Duty) -> &str {
        match duty {
            Duty::Work => &self.role,
            Duty::Review => "reviewer",
        }
    }

    pub fn write_scope(&self) -> Result<WriteScope> {
        WriteScope::new(&self.writes, &self.write_patterns)
    }

    /// A task in the reviewer's role only reads.
    pub fn may_edit(&self) -> bool {
        self.role != self.role_for(Duty::Review)
    }

    /// The paths that its evidence is bound to.
    pub fn watched_paths(&self) -> Vec<ProjectPath> {
        let submitted = self
            .progress
            .candidate
            .iter()
            .flat_map(|it| it.files.iter().map(|file| &file.path).chain(&it.delegated));
        let unique: std::collections::BTreeSet<_> = submitted.chain(&self.writes).collect();
        unique.into_iter().cloned().collect()
    }

    /// Extends a running lease. Returns whether there was one.
    pub fn renew(&mut self, now: Timestamp) -> bool {
        let Some(Lease {
            seconds,
            until: Some(until),
            ..
        }) = &mut self.progress.lease
        else {
            return false;
        };
        *until = now.plus_seconds(*seconds).max(*until);
        true
    }

    /// Moves a running lease's end along with a clock that has jumped.
    pub fn shift_lease(&mut self, milliseconds: i64) {
        if let Some(Lease {
            until: Some(until), ..
        }) = &mut self.progress.lease
        {
            until.0 = until.0.saturating_add(milliseconds);
        }
    }

    /// Takes on the obligations and history of a task that this one replaces.
    pub fn inherit(&mut self, replaced: &Self) {
        fn add<T: Clone + PartialEq>(own: &mut Vec<T>, other: &[T]) {
            let new: Vec<_> = other
                .iter()
                .filter(|item| !own.contains(item))
                .cloned()
                .collect();
            own.splice(0..0, new);
        }
        self.risk = self.risk.max(replaced.risk);
        add(&mut self.checks, &replaced.checks);
        add(&mut self.progress.producers, &replaced.progress.producers);
        add(&mut self.progress.rejections, &replaced.progress.rejections);
        self.progress
            .questions
            .inherit(&replaced.progress.questions);
        self.version += 1;
    }
}
