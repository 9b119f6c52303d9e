//! Puts one event to the ledger, and remembers what the answer says for later hooks.

use std::time::Duration;

use super::fault;
use super::invocation::Invocation;
use super::notes::{Note, ThreadNotes, Uncounted};
use super::read_ahead::KnownMeters;
use crate::client::Client;
use crate::client::remote::HookFault;
use crate::config::{Home, Project};
use crate::domain::{Caller, HookEvent, HookKind, HookVerdict, Result, Scope, ToolAction};
use crate::protocol::{HookAnswer, HookCall, Prompt, ServerRules, ThreadLimits};

/// How long a tool call waits for the ledger's lock once an earlier one has waited in vain.
const SHORT_WAIT: Duration = Duration::from_millis(100);

/// What the session's small files say, which is all that most hooks need to read.
pub struct Markers {
    /// The scope of the session's mission, if it has one.
    pub mission: Option<Scope>,
    pub on_bus: bool,
}

pub fn ask(
    mut client: Client,
    hook: &Invocation,
    caller: Caller,
    markers: &Markers,
    prompt: Option<Prompt>,
    notes: &mut ThreadNotes,
) -> Result<HookVerdict, HookFault> {
    let home = client.machine.environment.home.clone();
    let event = &hook.event;
    let mut uncounted = Uncounted::of_session(&home, &event.session);
    let is_ordinary_call = event
        .tool_call()
        .is_some_and(|tool| !tool.action.delegates());
    client.timeout = match event.kind {
        HookKind::RootPrompt => hook.deadline() / 5,
        _ if uncounted.is_empty() => hook.deadline() / 2,
        _ if is_ordinary_call => SHORT_WAIT,
        // The uncounted calls are added in a write of their own, so there are two waits for the
        // lock.
        _ => hook.deadline() / 4,
    };
    let call = HookCall {
        event: event.clone(),
        marked: markers.mission.is_some(),
        on_bus: markers.on_bus,
        prompt,
        brief_received: Some(notes.brief),
        uncounted: uncounted.calls(),
        sees_requests: notes.sees_requests(event),
        can_hold: notes.can_hold(event),
        halting: hook.halting.clone(),
        read_ahead: vec![],
    };
    let answer = send(&client, hook, caller, call)?;

    answer
        .faults
        .iter()
        .for_each(|(step, code)| fault::report(step, *code));
    uncounted.remove(&answer.caught_up);
    remember(&home, event, &client.machine.scope, &answer, notes);
    let mut verdict = answer.verdict;
    let Some(cause) = answer.unrecorded else {
        // Reading still works when writing does not, so only an event that writes shows that a fault is over.
        if !matches!(event.kind, HookKind::BeforeRequest) {
            notes.told_of_fault = None;
        }
        return Ok(verdict);
    };
    let is_counted = verdict.refusal.is_none() && markers.mission.is_some();
    if is_counted
        && !fault::keep_count(&home, event)
        && answer.limits.is_some_and(|it| it.is_limited)
    {
        verdict = fault::refusal_unless_own(event, &cause);
    }
    // On a full disk the notes cannot record that the person was told. Calls that are already kept
    // aside show it instead.
    if uncounted.is_empty() {
        fault::tell_once(
            notes,
            &mut verdict,
            &cause,
            "Limits still hold, and calls will be counted later.",
        );
    }
    Ok(verdict)
}

/// A tool call's arguments leave this machine only if the team's server has a policy that reads them.
fn send(
    client: &Client,
    hook: &Invocation,
    caller: Caller,
    mut call: HookCall,
) -> Result<HookAnswer, HookFault> {
    let machine = &client.machine;
    let add_input = |call: &mut HookCall, with_secrets: bool| {
        if let HookKind::BeforeTool(tool) = &mut call.event.kind {
            tool.input = tool
                .action
                .meets_tool_gate()
                .then(|| hook.input.tool_input())
                .map(|input| {
                    if with_secrets {
                        input
                    } else {
                        input.redacted()
                    }
                });
        }
    };
    place_edits(&mut call.event, &machine.project);
    let Some(server) = &machine.settings.server else {
        add_input(&mut call, true);
        return client.hook(caller, call);
    };
    let mut rules = Note::<ServerRules>::read(
        machine
            .environment
            .home
            .server_rules(&server.url, machine.project.main_root()),
    );
    let meters = KnownMeters::of(&machine.environment.home, &call.event.thread);
    call.read_ahead = meters.read_ahead(&call, rules.value);
    if rules.value.lack_input_of(&call.event) {
        add_input(&mut call, rules.value.reads_secrets);
    }
    let mut answer = client.hook(caller.clone(), call.clone())?;
    rules.value = answer.rules.unwrap_or_default();
    rules.save();
    // The server has only now said that it needs them.
    if rules.value.lack_input_of(&call.event) {
        add_input(&mut call, rules.value.reads_secrets);
        answer = client.hook(caller, call)?;
    }
    meters.update(std::mem::take(&mut answer.meters));
    Ok(answer)
}

/// Gives a patch's paths from the project's root, or in full if they lie outside it.
fn place_edits(event: &mut HookEvent, project: &Project) {
    if let HookKind::BeforeTool(tool) = &mut event.kind
        && let ToolAction::Work { edits } = &mut tool.action
    {
        for path in edits {
            *path = match project.locate(path) {
                Ok(inside) => inside.as_str().into(),
                Err(_) => project.cwd.join(&path).display().to_string(),
            };
        }
    }
}

fn remember(
    home: &Home,
    event: &HookEvent,
    scope: &Scope,
    answer: &HookAnswer,
    notes: &mut ThreadNotes,
) {
    match answer.in_mission {
        // If the marker cannot be written, the verdict still stands.
        Some(true) => _ = home.set_mission_marker(&event.session, scope),
        Some(false) => {
            home.clear_mission_marker(&event.session);
            notes.limits = None;
        }
        None => {}
    }
    notes.brief = answer.brief.unwrap_or(notes.brief);
    if let Some(limits) = answer.limits.clone() {
        // Only ordinary work is ever stopped, so the verdict on another call says nothing of that.
        let is_work = event
            .tool_call()
            .is_some_and(|tool| matches!(tool.action, ToolAction::Work { .. }));
        let stop = if is_work {
            limits.stop
        } else {
            notes.limits.take().and_then(|it| it.stop)
        };
        notes.limits = Some(ThreadLimits { stop, ..limits });
    }
}

/// In team mode, puts the event to this machine's own ledger too, which enforces the user's own limits.
pub fn ask_personal(
    mut client: Client,
    hook: &Invocation,
    caller: Caller,
    notes: &ThreadNotes,
) -> Result<HookVerdict, HookFault> {
    client.timeout = hook.deadline() / 4;
    let call = HookCall {
        event: hook.event.clone(),
        marked: false,
        on_bus: false,
        prompt: None,
        brief_received: None,
        uncounted: vec![],
        sees_requests: notes.sees_requests(&hook.event),
        can_hold: notes.can_hold(&hook.event),
        halting: hook.halting.clone(),
        read_ahead: vec![],
    };
    Ok(send(&client, hook, caller, call)?.verdict)
}
