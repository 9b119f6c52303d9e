//! Who is calling, and what the ledger remembers of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::tasks::duty::Duty;
use crate::domain::{
    AgentId, ApprovedCall, BusName, CallFingerprint, Code, Digest, Grace, HostId, Meter, MissionId,
    ProcessId, Result, Said, Sandbox, Spending, StopCause, TaskId, ThreadId, Timestamp, Usage,
    Workplace,
};

/// What its host says about a thread. Each surface learns a different part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadInfo {
    pub host: Option<HostId>,
    pub session: Option<ThreadId>,
    pub parent: Option<ThreadId>,
    /// Its place in Codex's tree, such as `/root/t1_api`.
    pub path: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
}

impl ThreadInfo {
    /// Takes over what `newer` says, and keeps whatever it leaves out.
    pub fn update(&mut self, newer: Self) {
        let older = std::mem::take(self);
        *self = Self {
            host: newer.host.or(older.host),
            session: newer.session.or(older.session),
            parent: newer.parent.or(older.parent),
            path: newer.path.or(older.path),
            model: newer.model.or(older.model),
            effort: newer.effort.or(older.effort),
            sandbox: newer.sandbox.or(older.sandbox),
        };
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub id: AgentId,
    pub thread_info: ThreadInfo,
    /// Whether hcx's hooks run for this caller, where the surface can tell.
    pub hooked: Option<bool>,
    pub workplace: Option<Workplace>,
    /// The name on the bus that a person or a worker's starter gave it.
    pub bus_name: Option<BusName>,
    /// A process that lives as long as it does.
    pub process: Option<ProcessId>,
}

impl Caller {
    /// A thread as its own hook reports it.
    pub fn of_hook(thread: ThreadId, thread_info: ThreadInfo) -> Self {
        Self {
            thread_info,
            hooked: Some(true),
            ..AgentId::Thread(thread).into()
        }
    }

    pub fn require_operator(&self, what: &str) -> Result<()> {
        let hint = match &self.id {
            AgentId::Operator => return Ok(()),
            AgentId::Declared(name) if name.starts_with("operator@") => "Use an operator's token.",
            _ => "Ask the user to run this in their own terminal.",
        };
        Code::Forbidden.refuse(format!("Only the operator may {what}."), hint)
    }
}

impl From<AgentId> for Caller {
    fn from(id: AgentId) -> Self {
        Self {
            id,
            thread_info: ThreadInfo::default(),
            hooked: None,
            workplace: None,
            bus_name: None,
            process: None,
        }
    }
}

/// The stops that hcx has refused in a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopRecord {
    pub refusals: u32,
    /// Tells a second delivery of the last stop from a new one.
    pub fingerprint: Option<Digest>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    pub seen: ThreadInfo,
    /// The mission that it last directed or worked in.
    pub mission: Option<MissionId>,
    /// Its task, and its duty there. A child thread stays assigned after its lease has ended.
    pub assignment: Option<(TaskId, Duty)>,
    /// Who started it, if it is the thread of a worker on the bus.
    pub starter: Option<AgentId>,
    /// How far its transcript has been charged, to its session and to any mission alike.
    pub meter: Option<Meter>,
    /// What it has spent outside any mission that the next one it joins must pay for, by model: all of a sub-agent's
    /// spending, and for a root thread the response that is making the call to join.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unclaimed: BTreeMap<String, Spending>,
    /// What its session had used in missions that another session has taken over.
    pub handed_over: Usage,
    #[serde(rename = "watch")]
    pub hook_state: HookState,
}

/// What the hooks remember about a thread between one event and the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookState {
    /// Whether it is a child whose task has been looked for.
    pub enrolled: bool,
    /// Whether it is a child in the middle of a turn, as far as hcx knows.
    pub running: bool,
    /// Whether its parent has woken it to take up its task again.
    pub woken: bool,
    /// Whether a compaction has removed its brief from its context.
    pub compacted: bool,
    /// Whether the person has answered its question since its last brief.
    pub has_answer: bool,
    /// How many briefs it has been sent. Its client says how many have arrived.
    pub briefs: u32,
    /// How often its latest brief has been sent again.
    pub brief_repeats: u32,
    /// The serial of the last of its calls that were counted late.
    pub counted_to: u64,
    pub stop: Option<StopRecord>,
    /// Its latest tool calls, to recognise a second delivery.
    pub calls: Vec<(CallFingerprint, bool)>,

    /// How many of its tool calls in a row were denied by a budget or a pause.
    pub overruns: u32,
    /// Notices about the tasks below it, which it is given at its next hook.
    pub notices: Vec<String>,

    /// Why its last call for work was refused, if that was for a loop or a task that it has lost.
    pub refused_for: Option<(StopCause, String)>,
    pub grace: Option<Grace>,
    pub said: Said,
    /// Whether it would be held until the person answers, as of its last tool call.
    pub can_be_held: bool,
    pub approved_call: Option<ApprovedCall>,
    /// The files whose patches the person has approved outside a mission.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub approved_edits: BTreeSet<String>,
}

impl HookState {
    const CALLS_KEPT: usize = 16;

    /// If the call was delivered before, returns whether it was denied then.
    pub fn was_denied(&self, call: Option<CallFingerprint>) -> Option<bool> {
        let earlier = self.calls.iter().find(|(noted, _)| Some(*noted) == call);
        earlier.map(|&(_, denied)| denied)
    }

    pub fn note_call(&mut self, call: Option<CallFingerprint>, denied: bool) {
        self.calls.splice(0..0, call.map(|call| (call, denied)));
        self.calls.truncate(Self::CALLS_KEPT);
    }
}

impl Agent {
    pub fn new(id: AgentId) -> Self {
        Self {
            id,
            seen: ThreadInfo::default(),
            mission: None,
            assignment: None,
            starter: None,
            meter: None,
            unclaimed: BTreeMap::new(),
            handed_over: Usage::default(),
            hook_state: HookState::default(),
        }
    }

    /// A worker that was started for a task counts as its starter's child.
    pub fn is_child_thread(&self) -> bool {
        self.is_sub_agent() || self.starter.is_some() && self.assignment.is_some()
    }

    /// Whether Codex itself spawned it.
    pub fn is_sub_agent(&self) -> bool {
        self.seen.parent.is_some() || self.session() != self.id.thread()
    }

    /// What its parent passes to Codex to interrupt or wake it.
    pub fn name_for_parent(&self) -> String {
        let thread = self.id.thread().map(|thread| thread.local().to_owned());
        self.seen.path.clone().or(thread).unwrap_or_default()
    }

    pub fn spawner(&self) -> Option<AgentId> {
        self.seen
            .parent
            .clone()
            .map(AgentId::Thread)
            .or(self.starter.clone())
    }

    pub fn session(&self) -> Option<&ThreadId> {
        self.seen.session.as_ref().or(self.id.thread())
    }

    /// How far its meter has got.
    pub fn place(&self) -> Option<(u32, u64)> {
        self.meter.as_ref().map(|meter| meter.cursor.place())
    }

    pub fn task(&self) -> Option<TaskId> {
        self.assignment.map(|(task, _)| task)
    }
}

/// Where a child thread came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub parent_thread_id: ThreadId,
    /// V1 children have none.
    pub agent_path: Option<String>,
    #[serde(default)]
    pub forked: bool,
}
