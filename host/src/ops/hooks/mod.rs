//! What each event in a thread's life means for the ledger.

mod child;
mod delegation;
mod mail;
mod memory;
mod session;
mod stop;
mod tool_call;
mod uncounted;

use serde::{Deserialize, Serialize};

pub use memory::Prompt;

use super::service::Call;
use crate::config::{Home, Mode, OnOutage, PolicySpec, Settings, Toolset};
use crate::domain::{
    CallFingerprint, Code, Error, HookEvent, HookKind, HookVerdict, Result, ThreadId,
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
    /// The number of the last brief that reached the thread. A client of the first release does not say.
    pub brief_received: Option<u32>,
    /// The session's tool calls that ran while the ledger could not be written.
    pub uncounted: Vec<UncountedCall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UncountedCall {
    pub thread: ThreadId,
    /// Rises with each such call, so that none is added twice.
    pub serial: u64,
    pub fingerprint: Option<CallFingerprint>,
}

/// What a thread's client needs to know in case the ledger cannot be asked about the next call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadLimits {
    /// Whether a limit or a pause covers the thread.
    pub is_limited: bool,
    /// Why its work is denied, if it is.
    pub stop: Option<String>,
}

/// What a team's client needs to know of its server's settings, and remembers for when the server fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerRules {
    /// Whether a policy is enforced on spawns outside missions too.
    pub guards_spawns: bool,
    /// Whether one is enforced on other tool calls outside missions too.
    pub guards_tools: bool,
    /// Whether one of the team's own policies is shown tool calls' arguments.
    pub reads_tool_input: bool,
    pub on_outage: OnOutage,
}

impl ServerRules {
    pub fn of(home: &Home, settings: &Settings) -> Self {
        let policies = &settings.policies;
        let reads_tool_input = |spec: &PolicySpec| {
            spec.mode != Mode::Off
                && !spec.is_built_in()
                && Policies::may_guard(home, spec, Gate::Tool)
        };
        Self {
            guards_spawns: Policies::enforce_beyond_missions(
                home,
                policies,
                &[Gate::Spawn, Gate::Effort],
            ),
            guards_tools: Policies::enforce_beyond_missions(home, policies, &[Gate::Tool]),
            reads_tool_input: policies.iter().any(reads_tool_input),
            on_outage: settings.serving.on_outage,
        }
    }

    /// Whether the event cannot be judged until the client sends it again with the call's arguments.
    pub fn lack_input_of(&self, event: &HookEvent) -> bool {
        self.reads_tool_input
            && event
                .tool_call()
                .is_some_and(|tool| tool.action.meets_tool_gate() && tool.input.is_none())
    }
}

/// The verdict for Codex, and what the client is to remember.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookAnswer {
    pub verdict: HookVerdict,
    /// Whether the session is in a mission from now on, where this event settles that.
    pub in_mission: Option<bool>,
    /// The steps that failed without changing the verdict. A code holds none of the prompt's words.
    pub faults: Vec<(String, Code)>,
    /// The number of the brief that the verdict carries.
    pub brief: Option<u32>,
    pub limits: Option<ThreadLimits>,
    /// Why the verdict on a tool call, which stands, could not be recorded.
    pub unrecorded: Option<Error>,
    /// Whether the calls in `HookCall::uncounted` are in the ledger now.
    pub has_caught_up: bool,
    /// Present in team mode.
    pub rules: Option<ServerRules>,
}

impl From<HookVerdict> for HookAnswer {
    fn from(verdict: HookVerdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }
}

pub fn answer(call: &Call, hook: &HookCall) -> Result<HookAnswer> {
    let (event, settings) = (&hook.event, &call.service.settings);
    let rules = call
        .request
        .token
        .is_some()
        .then(|| ServerRules::of(&call.service.environment.home, settings));
    if rules.is_some_and(|rules| rules.lack_input_of(event)) {
        return Ok(HookAnswer {
            rules,
            ..HookAnswer::default()
        });
    }
    let has_caught_up =
        !hook.uncounted.is_empty() && call.record(|cx| uncounted::record(cx, hook)).is_ok();
    let on_bus = hook.on_bus && settings.has(Toolset::Bus);
    if on_bus && matches!(event.kind, HookKind::SessionStart(_)) {
        mail::arrive(call)?;
    }
    let mut answer = HookAnswer {
        rules,
        has_caught_up,
        ..answer_for_mission(call, hook)?
    };
    if settings.has(Toolset::Memory) {
        memory::attend(call, hook, &mut answer);
    }
    if on_bus && let Err(error) = mail::announce(call, event, &mut answer.verdict) {
        tracing::warn!("mail was not announced: {error}");
    }
    answer.verdict.context.extend(
        call.notes
            .warnings
            .take()
            .iter()
            .map(|warning| format!("hcx: {warning}")),
    );
    Ok(answer)
}

fn answer_for_mission(call: &Call, hook: &HookCall) -> Result<HookAnswer> {
    let event = &hook.event;
    match &event.kind {
        HookKind::SessionStart(reason) if call.service.settings.has(Toolset::Ledger) => {
            session::start(call, *reason)
        }
        HookKind::BeforeTool(tool) => tool_call::before(call, hook, tool),
        _ if !hook.marked => Ok(HookAnswer::default()),
        HookKind::RootPrompt => session::prompt(call, event).or_else(|fault| {
            Ok(HookAnswer {
                faults: vec![("The mission's bookkeeping".into(), fault.code)],
                ..HookAnswer::default()
            })
        }),
        HookKind::ChildPrompt { .. } | HookKind::ChildStart => {
            let brief = call.write(|cx| child::attend(cx, hook))?;
            Ok(brief.map(child::Brief::into_answer).unwrap_or_default())
        }
        HookKind::AfterSpawn(request) => {
            delegation::after_spawn(call, request).map(|()| HookAnswer::default())
        }
        HookKind::AfterWait => delegation::after_wait(call).map(|()| HookAnswer::default()),
        HookKind::Compacted if !event.is_root() => call
            .record(child::lose_brief)
            .map(|()| HookAnswer::default()),
        HookKind::Stop { was_refused } => stop::judge(call, hook, *was_refused),
        HookKind::SessionEnd => session::end(call),
        HookKind::SessionStart(_) | HookKind::Compacted => Ok(HookAnswer::default()),
    }
}
