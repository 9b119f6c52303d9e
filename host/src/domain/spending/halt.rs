//! Halting a thread: making sure that it sends no more model requests, when denying its tool calls is not enough.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, MissionId, ProcessId, Scope, TaskId, ThreadId, Timestamp};

/// The user's choice of how a thread is halted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AtLimit {
    /// Holds where a person is present, and interrupts under `codex exec`.
    #[default]
    Auto,
    Hold,
    Interrupt,
    /// Halts nothing. Tool calls are denied, and that is all.
    Deny,
}

/// Whom the cause of a halt concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Every thread of the session.
    Session,
    /// One thread, whose parent or children carry on.
    Thread,
    /// A root thread with no children at work, so that nobody else could hear of it or be harmed.
    LoneRoot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HaltAction {
    /// The hook waits, and the same turn carries on afterwards.
    Hold,
    /// The turn is ended, and can be resumed.
    Interrupt,
}

/// The engine's order to halt a thread. The client carries it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub cause: StopCause,
    pub reason: String,
    pub reach: Reach,
    pub at_limit: AtLimit,
    /// When its cause ends by itself, as a day or a quota window does.
    pub until: Option<Timestamp>,
}

impl Halt {
    /// `can_hold` says whether this Codex runs a hook before each model request.
    pub fn action(&self, is_unattended: bool, can_hold: bool) -> HaltAction {
        let interrupts = match (self.reach, self.at_limit) {
            (Reach::Thread, _) => false,
            (Reach::Session, AtLimit::Interrupt) => true,
            (_, AtLimit::Hold) => is_unattended && !can_hold,
            _ => is_unattended,
        };
        if interrupts {
            HaltAction::Interrupt
        } else {
            HaltAction::Hold
        }
    }
}

/// A thread that has been halted, as `hcx budget` lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub thread: AgentId,
    /// What a person calls the thread. The list of holds spans projects, and only the thread's own knows that.
    pub name: String,
    pub session: ThreadId,
    pub scope: Scope,
    pub mission: Option<MissionId>,
    pub task: Option<TaskId>,
    pub action: HaltAction,
    pub cause: StopCause,
    pub reason: String,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// The hook that is waiting.
    pub process: Option<ProcessId>,
    /// When that hook last said so.
    pub seen_at: Timestamp,
}

/// Why a thread has been told to stop working.
#[derive(
    Clone,
    Copy,
    Debug,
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
pub enum StopCause {
    SessionLimit,
    DayLimit,
    WeekLimit,
    MonthLimit,
    Quota,
    Paused,
    MissionLimit,
    /// Its mission was closed with a limit reached.
    ClosedMission,
    TaskLimit,
    LostTask,
    Loop,
    /// The person has been asked about one of its calls.
    Approval,
}

/// When a thread that has been told to stop is halted.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// At the first chance. Its calls are denied only where it cannot be halted, since halting harms no work.
    AtOnce,
    /// Its calls for work are denied, and it gets `grace_responses` responses to wind up.
    AfterGrace,
    /// Before its next request, and only if somebody is there to end the wait.
    IfAttended,
}

impl StopCause {
    pub fn timing(self) -> Timing {
        match self {
            Self::SessionLimit
            | Self::DayLimit
            | Self::WeekLimit
            | Self::MonthLimit
            | Self::Quota => Timing::AtOnce,
            Self::Paused
            | Self::MissionLimit
            | Self::ClosedMission
            | Self::TaskLimit
            | Self::LostTask
            | Self::Loop => Timing::AfterGrace,
            Self::Approval => Timing::IfAttended,
        }
    }

    /// `is_lone_root` says that the thread has no parent, and no children at work.
    pub fn reach(self, is_lone_root: bool) -> Reach {
        match self {
            Self::SessionLimit
            | Self::DayLimit
            | Self::WeekLimit
            | Self::MonthLimit
            | Self::Quota
            | Self::Paused
            | Self::MissionLimit
            | Self::ClosedMission => Reach::Session,
            Self::Loop if is_lone_root => Reach::LoneRoot,
            Self::Loop | Self::TaskLimit | Self::LostTask | Self::Approval => Reach::Thread,
        }
    }
}

/// The responses that a stopped thread is allowed for winding its work up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grace {
    pub cause: StopCause,
    pub turn: Option<String>,
    /// How many responses the thread had made when the count began.
    pub since: u64,
    /// The last audit event that has been searched for a step that winds work up.
    pub searched_to: i64,
    /// Blocking its task starts the count again only once, since a task can be blocked any number of times.
    pub has_blocked: bool,
    pub is_parent_told: bool,
}

#[cfg(test)]
mod tests {
    use HaltAction::{Hold, Interrupt};

    use super::*;

    #[test]
    fn only_a_cause_that_harms_nobody_else_interrupts() {
        // The actions with a person present, under `codex exec`, and under a `codex exec` that cannot hold.
        for (reach, at_limit, expected) in [
            (Reach::Session, AtLimit::Auto, [Hold, Interrupt, Interrupt]),
            (Reach::Session, AtLimit::Hold, [Hold, Hold, Interrupt]),
            (Reach::Session, AtLimit::Interrupt, [Interrupt; 3]),
            (Reach::Thread, AtLimit::Auto, [Hold; 3]),
            (Reach::Thread, AtLimit::Interrupt, [Hold; 3]),
            (Reach::LoneRoot, AtLimit::Auto, [Hold, Interrupt, Interrupt]),
            (Reach::LoneRoot, AtLimit::Hold, [Hold, Hold, Interrupt]),
        ] {
            let halt = Halt {
                cause: StopCause::Loop,
                reason: String::new(),
                reach,
                at_limit,
                until: None,
            };
            let actions = [(false, true), (true, true), (true, false)]
                .map(|(alone, holds)| halt.action(alone, holds));
            assert_eq!(actions, expected, "{reach:?} {at_limit:?}");
        }
    }
}
