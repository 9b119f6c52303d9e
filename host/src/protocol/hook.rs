//! A hook's event as the client sends it, and the answer that comes back.

use serde::{Deserialize, Serialize};

use crate::config::{Home, Mode, OnOutage, PolicySpec, Settings};
use crate::domain::{
    CallFingerprint, Citation, Code, Digest, Error, HaltAction, HookEvent, HookVerdict, Meter,
    ProcessId, Quota, Reading, Result, ThreadId, TurnKey,
};
use crate::policy::{Gate, Policies};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookCall {
    pub event: HookEvent,
    /// Whether the session's marker says that it is in a mission.
    pub marked: bool,
    /// Whether the thread has a name on the bus.
    pub on_bus: bool,
    /// Present for a person's prompt, unless memory is switched off.
    pub prompt: Option<Prompt>,
    /// The number of the last brief that reached the thread.
    pub brief_received: u32,
    /// The session's tool calls that ran while the ledger could not be written.
    pub uncounted: Vec<UncountedCall>,
    /// Whether Codex has run the hook before each model request of this turn, where a thread can be held.
    pub sees_requests: bool,
    /// Whether the thread is to be held while the person is asked about one of its calls.
    pub can_hold: bool,
    /// Present when a hook that was told to halt its thread asks again.
    pub halting: Option<Halting>,
    /// What the thread's transcript holds beyond the meter that the last answer gave, with that meter's position.
    /// Where the ledger's meter is still there, this saves a team's client a second request.
    pub read_ahead: Option<(Digest, Reading)>,
    /// The digest of the server's `[[rules]]` as this client has them.
    pub known_rules: Option<Digest>,
    /// The root thread's turn, at its first event and at its end.
    pub turn: Option<TurnKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halting {
    pub action: HaltAction,
    /// The hook's own process.
    pub process: Option<ProcessId>,
    /// Whether to record the halt and renew the thread's lease this time. Most times the hook only asks.
    pub renews: bool,
    /// What the host has just said of the quota, if it was asked. No response brings a reading while every thread is held.
    pub quota: Quota,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UncountedCall {
    pub thread: ThreadId,
    /// This number rises with each such call, so that the ledger adds none of them twice.
    pub serial: u64,
    pub fingerprint: Option<CallFingerprint>,
}

/// What a thread's client needs to know in case the ledger cannot be asked about the next call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadLimits {
    /// Whether a limit or a pause covers the thread.
    pub is_limited: bool,
    /// Why the thread's work is denied, if it is.
    pub stop: Option<String>,
}

/// What a team's client needs to know of its server's settings, and remembers for when the server fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerRules {
    /// Whether a policy is enforced on spawns outside missions too.
    pub guards_spawns: bool,
    /// Whether a policy is enforced on other tool calls outside missions too.
    pub guards_tools: bool,
    /// Whether a rule, or one of the team's own policies, is shown tool calls' arguments.
    pub reads_tool_input: bool,
    /// Whether one of the team's own policies is. It may be looking for secrets, so they are not taken out.
    pub reads_secrets: bool,
    /// Whether it meters every session, and so needs the events that tell of spending.
    pub watches_sessions: bool,
    /// Whether it may stop any session, and so needs the event before each request too.
    pub limits_sessions: bool,
    pub on_outage: OnOutage,
    /// The digest of the `[[rules]]` that it enforces, if there are any.
    pub written: Option<Digest>,
}

impl ServerRules {
    pub fn of(home: &Home, settings: &Settings) -> Self {
        let policies = &settings.policies;
        let reads_tool_input = |spec: &PolicySpec| {
            spec.mode != Mode::Off
                && (!spec.is_built_in() || spec.is_rules())
                && Policies::may_guard(home, spec, Gate::Tool)
        };
        // A client can apply the written rules by itself, but not a component that it does not have.
        let has_own_guard = policies.iter().any(|spec| {
            !spec.is_built_in() && spec.mode == Mode::Enforce && reads_tool_input(spec)
        });
        let has_limits = !settings.session_limits.is_empty();
        Self {
            watches_sessions: settings.watches_sessions(),
            limits_sessions: settings.limits_sessions(),
            guards_spawns: has_limits
                || Policies::enforce_beyond_missions(home, policies, &[Gate::Spawn, Gate::Effort]),
            guards_tools: has_limits
                || Policies::enforce_beyond_missions(home, policies, &[Gate::Tool]),
            reads_tool_input: policies.iter().any(reads_tool_input),
            reads_secrets: policies
                .iter()
                .any(|spec| !spec.is_rules() && reads_tool_input(spec)),
            on_outage: settings.serving.on_outage.unwrap_or(if has_own_guard {
                OnOutage::Deny
            } else {
                OnOutage::Allow
            }),
            written: None,
        }
    }

    /// Whether the event cannot be judged until the client sends it again with the call's arguments.
    pub fn lack_input_of(&self, event: &HookEvent) -> bool {
        self.reads_tool_input
            && event.tool_call().is_some_and(|tool| {
                tool.action.meets_tool_gate()
                    && tool
                        .input
                        .as_ref()
                        .is_none_or(|input| input.is_redacted && self.reads_secrets)
            })
    }
}

/// The verdict for Codex, and what the client is to remember.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookAnswer {
    pub verdict: HookVerdict,
    /// Whether the session is in a mission from now on, where this event settles that.
    pub in_mission: Option<bool>,
    /// The steps that failed without changing the verdict. Only the code is given, since a message
    /// could quote the prompt.
    pub faults: Vec<(String, Code)>,
    /// The number of the brief that the verdict carries.
    pub brief: Option<u32>,
    pub limits: Option<ThreadLimits>,
    /// Whether the thread may have to be halted before its next request, though the settings limit no session.
    pub may_be_stopped: bool,
    /// Why the verdict on a tool call, which stands, could not be recorded.
    pub unrecorded: Option<Error>,
    /// The threads whose calls in `HookCall::uncounted` are in the ledger now.
    pub caught_up: Vec<ThreadId>,
    /// Present in team mode.
    pub rules: Option<ServerRules>,
    /// The server's `[[rules]]`, if they are not those that the client knows.
    pub written_rules: Option<serde_json::Value>,
    /// In team mode, what the thread can use before it comes near any limit. Within that, its next request needs no asking.
    pub room: Option<crate::domain::Limits>,
    /// In team mode, where the ledger has got to in the thread's transcript. None if it does not meter the thread.
    pub meter: Option<Meter>,
}

impl From<HookVerdict> for HookAnswer {
    fn from(verdict: HookVerdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    /// The prompt, with whatever looks like a secret taken out.
    pub text: String,
    pub shown: Vec<Citation>,
    pub capture: bool,
    pub flush: Option<bool>,
}

impl HookAnswer {
    /// Adds the opinion of an optional step. If the step failed, that is noted and the verdict stays.
    pub fn add(&mut self, step: &str, outcome: Result<HookVerdict>) {
        match outcome {
            Ok(verdict) => self.verdict = std::mem::take(&mut self.verdict).and(verdict),
            Err(fault) => self.faults.push((step.into(), fault.code)),
        }
    }
}
