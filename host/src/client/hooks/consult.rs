//! Puts one event to the ledger, if it concerns hcx at all, and remembers what the answer says for later hooks.

use std::time::Duration;

use super::notes::{Note, ThreadNotes, Uncounted};
use super::{Invocation, fault, prompt};
use crate::client::remote::HookFault;
use crate::client::{Client, compiling};
use crate::codex::{given_bus_name, program};
use crate::config::{Environment, Home, HookMarker, PolicySpec, Project, Settings, Toolset};
use crate::domain::text::printable;
use crate::domain::{Caller, HookEvent, HookKind, HookVerdict, Result, Scope, ToolAction};
use crate::os::{files, liveness, process};
use crate::policy::Policies;
use crate::protocol::{HookAnswer, HookCall, Prompt, ServerRules, ThreadLimits};

/// How long a tool call waits for the ledger's lock once an earlier one has waited in vain.
const SHORT_WAIT: Duration = Duration::from_millis(100);

/// What the session's small files say, which is all that most hooks need to read.
struct Markers {
    /// The scope of the session's mission, if it has one.
    mission: Option<Scope>,
    on_bus: bool,
}

pub fn decide(environment: Environment, hook: &Invocation) -> Result<HookVerdict, HookFault> {
    let (home, event) = (environment.home.clone(), &hook.event);
    let mut mission = home.mission_marker(&event.session)?;
    let loss = notice_of_loss(&environment, hook, &mut mission);
    leave_hook_marker(&home, event);
    prompt::forget_shown(&home, event);
    let mut caller = Caller {
        bus_name: given_bus_name().unwrap_or_default(),
        ..hook.input.caller()
    };
    let on_bus =
        caller.bus_name.is_some() && event.is_root() || home.bus_marker(&event.thread).exists();
    if is_judged(event)
        && let Some(cause) = &hook.input.unreadable
    {
        return Err(HookFault::Unreadable(cause.clone()));
    }
    let mut verdict = HookVerdict::default();
    if mission.is_some() || on_bus || is_judged(event) || is_always_heard(event) {
        caller.process = (on_bus && program::parent().is_some())
            .then(process::parent_id)
            .and_then(liveness::identify);
        verdict = consult(environment, hook, caller, Markers { mission, on_bus })?;
    }
    verdict.notices.extend(loss);
    Ok(verdict)
}

/// Whether a policy may have a say in the event, in a mission or not.
fn is_judged(event: &HookEvent) -> bool {
    event
        .tool_call()
        .is_some_and(|tool| !matches!(tool.action, ToolAction::Own { .. }))
}

/// Whether memory or a handoff may have something to add.
fn is_always_heard(event: &HookEvent) -> bool {
    matches!(event.kind, HookKind::SessionStart(_) | HookKind::RootPrompt)
}

/// With the home or its ledger gone there is nothing left to enforce by, so calls pass, and the person is told.
fn notice_of_loss(
    environment: &Environment,
    hook: &Invocation,
    mission: &mut Option<Scope>,
) -> Option<String> {
    let home = &environment.home;
    let lost = match mission {
        Some(_) if !home.ledger.exists() => &home.ledger,
        None if !home.root.exists()
            && Project::find(&hook.thread_dir).ok()?.has_been_used(home) =>
        {
            &home.root
        }
        _ => return None,
    };
    if !matches!(Settings::server(environment), Ok(None)) {
        return None;
    }
    // Both steps keep the next hook from saying this again.
    *mission = None;
    home.clear_mission_marker(&hook.event.session);
    files::create_folder(&home.root).ok()?;
    Some(format!(
        "{} is gone, so no mission that it held is enforced. Put it back with `hcx restore`, or check HCX_HOME.",
        printable(&lost.to_string_lossy())
    ))
}

/// If the marker cannot be written, the tool reports that hooks are off, which is the careful thing to say.
fn leave_hook_marker(home: &Home, event: &HookEvent) {
    if event.is_root() && event.tool_call().is_some() && !is_judged(event) {
        let marker = HookMarker {
            turn: event.turn.clone(),
            transcript: event.transcript.clone(),
        };
        _ = home.set_hook_marker(&event.session, &marker);
    } else if matches!(event.kind, HookKind::SessionEnd) {
        home.clear_hook_marker(&event.session);
    }
}

fn consult(
    environment: Environment,
    hook: &Invocation,
    caller: Caller,
    mut markers: Markers,
) -> Result<HookVerdict, HookFault> {
    let (home, event) = (environment.home.clone(), &hook.event);
    let project = Project::find(&hook.thread_dir)?;
    let (mut settings, settings_fault) = Settings::for_client_or_last_good(&environment, &project)?;
    markers.mission.take_if(|_| !settings.has(Toolset::Ledger));
    markers.on_bus &= settings.has(Toolset::Bus);
    let time_to_compile = if is_always_heard(event) {
        Duration::ZERO
    } else {
        hook.deadline() / 4
    };
    compiling::await_components(&home, &mut settings.policies, time_to_compile)?;
    let is_session_start = matches!(event.kind, HookKind::SessionStart(_));
    let policies = Policies::new(
        &home,
        if is_session_start {
            &settings.policies
        } else {
            &[]
        },
    );

    let (prompt, _showing) = prompt::of_person(&environment, &settings, hook).unzip();
    let mut notes = Note::<ThreadNotes>::read(home.thread_notes(&event.thread));
    let mut verdict = HookVerdict::default();
    if needs_ledger(&home, event, &markers, &settings, prompt.as_ref()) {
        let scope = match &markers.mission {
            Some(scope) => scope.clone(),
            None => project.scope(&environment)?.0,
        };
        let client = Client::of(environment, project, settings, scope)?;
        verdict = ask_ledger(client, hook, caller, &markers, prompt, &mut notes.value)?;
    }

    let problem = settings_fault.map(|fault| printable(&fault.to_string()));
    if let Some(problem) = problem
        .as_ref()
        .filter(|_| problem != notes.value.told_of_settings)
    {
        verdict.notices.push(format!(
            "The last good settings apply until this is corrected: {problem}"
        ));
    }
    notes.value.told_of_settings = problem;
    notes.save_if_any();
    // Compiling now spares the session's first tool call the wait.
    policies.warm();
    Ok(verdict)
}

fn needs_ledger(
    home: &Home,
    event: &HookEvent,
    markers: &Markers,
    settings: &Settings,
    prompt: Option<&Prompt>,
) -> bool {
    match event.kind {
        _ if markers.mission.is_some() || markers.on_bus || settings.server.is_some() => true,
        HookKind::SessionStart(_) => home.ledger.exists(),
        HookKind::RootPrompt => prompt.is_some_and(|it| it.capture || home.ledger.exists()),
        _ => settings
            .policies
            .iter()
            .any(PolicySpec::reaches_beyond_missions),
    }
}

fn ask_ledger(
    mut client: Client,
    hook: &Invocation,
    caller: Caller,
    markers: &Markers,
    prompt: Option<Prompt>,
    notes: &mut ThreadNotes,
) -> Result<HookVerdict, HookFault> {
    let (home, event) = (client.machine.environment.home.clone(), &hook.event);
    let mut uncounted = Uncounted::of_session(&home, &event.session);
    let is_ordinary_call = event
        .tool_call()
        .is_some_and(|tool| !tool.action.delegates());
    client.timeout = match event.kind {
        HookKind::RootPrompt => hook.deadline() / 5,
        _ if uncounted.is_empty() => hook.deadline() / 2,
        _ if is_ordinary_call => SHORT_WAIT,
        // There are two writes to wait for.
        _ => hook.deadline() / 4,
    };
    let call = HookCall {
        event: event.clone(),
        marked: markers.mission.is_some(),
        on_bus: markers.on_bus,
        prompt,
        brief_received: Some(notes.brief),
        uncounted: uncounted.calls(),
    };
    let answer = send(&client, hook, caller, call)?;

    answer
        .faults
        .iter()
        .for_each(|(step, code)| fault::report(step, *code));
    if answer.has_caught_up {
        uncounted.clear();
    }
    remember(&home, event, &client.machine.scope, &answer, notes);
    let mut verdict = answer.verdict;
    let Some(cause) = answer.unrecorded else {
        notes.told_of_fault = None;
        return Ok(verdict);
    };
    let is_counted = verdict.refusal.is_none() && markers.mission.is_some();
    if is_counted
        && !fault::keep_count(&home, event)
        && answer.limits.is_some_and(|it| it.is_limited)
    {
        verdict = fault::refusal_unless_own(event, &cause);
    }
    // On a full disk the notes cannot remember that this was said, but the calls kept aside show it.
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
    let add_input = |call: &mut HookCall| {
        if let HookKind::BeforeTool(tool) = &mut call.event.kind {
            tool.input = tool
                .action
                .meets_tool_gate()
                .then(|| hook.input.tool_input());
        }
    };
    place_edits(&mut call.event, &machine.project);
    let Some(server) = &machine.settings.server else {
        add_input(&mut call);
        return client.hook(caller, call);
    };
    let mut rules = Note::<ServerRules>::read(
        machine
            .environment
            .home
            .server_rules(&server.url, machine.project.main_root()),
    );
    if !rules.value.lack_input_of(&call.event) {
        let answer = client.hook(caller.clone(), call.clone())?;
        rules.value = answer.rules.unwrap_or_default();
        rules.save();
        if !rules.value.lack_input_of(&call.event) {
            return Ok(answer);
        }
    }
    add_input(&mut call);
    let answer = client.hook(caller, call)?;
    rules.value = answer.rules.unwrap_or_default();
    rules.save();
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
