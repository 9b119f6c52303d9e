//! The first steps of every hook: whether the event concerns hcx at all, and under which settings.

use std::path::Path;
use std::time::Duration;

use super::invocation::Invocation;
use super::ledger::{self, Markers};
use super::notes::{Note, ThreadNotes};
use super::prompt;
use crate::client::kept::{self, Found};
use crate::client::remote::HookFault;
use crate::client::{Client, compiling};
use crate::codex::running::RunningCodex;
use crate::codex::{given_bus_name, program};
use crate::config::{Environment, Home, HookMarker, PolicySpec, Project, Settings, Toolset};
use crate::domain::text::printable;
use crate::domain::{AtLimit, Caller, Error, HookEvent, HookKind, HookVerdict, Result, ToolAction};
use crate::os::{files, liveness, process};
use crate::policy::Policies;
use crate::protocol::{Prompt, ServerRules};

/// Most events concern no mission, limit or policy, and are answered from a few small files.
pub fn decide(environment: Environment, hook: &Invocation) -> Result<HookVerdict, HookFault> {
    let home = &environment.home;
    let event = &hook.event;
    let mut mission = home.mission_marker(&event.session)?;
    let lost = lost_file(&environment, hook, mission.is_some());
    // Codex would not show the notice from this event, so it is left for the next.
    if lost.is_some() && is_silent(event) {
        return Ok(HookVerdict::default());
    }
    let loss = lost.and_then(|lost| {
        mission = None;
        notice_of_loss(home, event, lost)
    });
    leave_hook_marker(home, event);
    prompt::forget_shown(home, event);
    if is_judged(event)
        && let Some(cause) = &hook.input.unreadable
    {
        return Err(HookFault::Unreadable(cause.clone()));
    }

    let (caller, on_bus) = identify_caller(home, hook);
    let mut verdict = consult(environment, hook, caller, Markers { mission, on_bus })?;
    verdict.notices.extend(loss);
    Ok(verdict)
}

/// The caller, and whether it is on the bus. If it is, Codex's process shows the bus that it is alive.
fn identify_caller(home: &Home, hook: &Invocation) -> (Caller, bool) {
    let mut caller = Caller {
        bus_name: given_bus_name().unwrap_or_default(),
        ..hook.input.caller()
    };
    let was_given_a_name = caller.bus_name.is_some() && hook.event.is_root();
    let on_bus = was_given_a_name || home.bus_marker(&hook.event.thread).exists();
    if on_bus && program::parent().is_some() {
        caller.process = liveness::identify(process::parent_id());
    }
    (caller, on_bus)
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

/// Whether Codex shows the person nothing that this event's hook says.
fn is_silent(event: &HookEvent) -> bool {
    matches!(event.kind, HookKind::BeforeRequest)
}

/// The home or its ledger, if that has vanished while it was in use.
fn lost_file<'a>(
    environment: &'a Environment,
    hook: &Invocation,
    in_mission: bool,
) -> Option<&'a Path> {
    let home = &environment.home;
    let lost = match in_mission {
        true if !home.ledger.exists() => &home.ledger,
        false
            if !home.root.exists() && Project::find(&hook.thread_dir).ok()?.has_been_used(home) =>
        {
            &home.root
        }
        _ => return None,
    };
    matches!(Settings::server(environment), Ok(None)).then_some(lost)
}

/// With the home or its ledger gone there is nothing left to enforce by, so calls pass, and the person is told.
fn notice_of_loss(home: &Home, event: &HookEvent, lost: &Path) -> Option<String> {
    // Clearing the marker and making the home both keep the next hook from saying this again.
    home.clear_mission_marker(&event.session);
    files::create_folder(&home.root).ok()?;
    Some(format!(
        "{} is gone, so no mission that it held is enforced. Put it back with `hcx restore`, or check HCX_HOME.",
        printable(&lost.to_string_lossy())
    ))
}

/// Before a root thread calls one of hcx's tools, leaves the marker by which that tool learns that
/// hooks are on. If it cannot be written, the tool reports that they are off, which errs on the
/// safe side.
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

/// Loads the settings, and asks the ledger if they or the markers give it anything to say.
fn consult(
    environment: Environment,
    hook: &Invocation,
    caller: Caller,
    mut markers: Markers,
) -> Result<HookVerdict, HookFault> {
    let home = environment.home.clone();
    let event = &hook.event;
    let Found {
        project,
        mut settings,
        fault: settings_fault,
    } = kept::find_project(&environment, &hook.thread_dir)?;
    if !settings.has(Toolset::Ledger) {
        markers.mission = None;
    }
    markers.on_bus &= settings.has(Toolset::Bus);

    // An event that asks no policy starts any compiling that is needed, and does not wait for it.
    let may_ask_a_policy = !is_always_heard(event)
        && (is_judged(event)
            || markers.mission.is_some()
            || markers.on_bus
            || settings.watches_sessions());
    let time_to_compile = if may_ask_a_policy {
        hook.deadline() / 4
    } else {
        Duration::ZERO
    };
    compiling::await_components(&home, &mut settings.policies, time_to_compile)?;
    let is_session_start = matches!(event.kind, HookKind::SessionStart(_));
    let policies_to_warm = is_session_start.then(|| Policies::new(&home, &settings.policies));

    let (prompt, _recall_lock) = prompt::of_person(&environment, &settings, hook).unzip();
    let mut notes = Note::<ThreadNotes>::read(home.thread_notes(&event.thread));
    let mut verdict = HookVerdict::default();
    let is_before_request = matches!(event.kind, HookKind::BeforeRequest);
    let may_be_waiting = is_before_request && notes.value.was_refused;
    let asks_ledger = may_be_waiting
        || needs_ledger(&home, &project, event, &markers, &settings, prompt.as_ref());
    let personal = settings
        .personal
        .clone()
        .filter(|it| it.watches_sessions() || is_judged(event) || may_be_waiting);
    let may_be_asked = settings.server.is_some()
        || settings
            .policies
            .iter()
            .any(PolicySpec::reaches_beyond_missions);
    if is_before_request && (asks_ledger || may_be_asked) && !notes.value.sees_requests(event) {
        notes.value.sees_requests_in = event.turn.clone();
        notes.value.waits_for_person = waits_for_person(settings.stopping.at_limit);
    }
    if asks_ledger || personal.is_some() {
        let scope = match &markers.mission {
            Some(scope) => scope.clone(),
            None => project.scope(&environment)?.0,
        };
        if let Some(personal) = personal {
            let client = Client::of(
                environment.clone(),
                project.clone(),
                *personal,
                scope.clone(),
            )?;
            verdict = ledger::ask_personal(client, hook, caller.clone(), &notes.value)?;
        }
        if asks_ledger && verdict.refusal.is_none() {
            let client = Client::of(environment, project, settings, scope)?;
            verdict = match ledger::ask(client, hook, caller, &markers, prompt, &mut notes.value) {
                Ok(teams) => teams.and(verdict),
                // The user's own limit holds while the server is down.
                Err(_) if verdict.halt.is_some() => verdict,
                Err(fault) => {
                    notes.save_if_any();
                    return Err(fault);
                }
            };
        }
    }
    if is_before_request && verdict.halt.is_none() {
        notes.value.was_refused = false;
    } else if may_be_asked && event.tool_call().is_some() && verdict.refusal.is_some() {
        notes.value.was_refused = notes.value.can_hold(event);
    }
    let can_tell = !is_silent(event) && (asks_ledger || is_judged(event) || is_always_heard(event));
    if can_tell && hook.halting.is_none() {
        verdict
            .notices
            .extend(notice_of_broken_settings(settings_fault, &mut notes.value));
    }
    notes.save_if_any();

    // Compiling now spares the session's first tool call the wait.
    if let Some(policies) = policies_to_warm {
        policies.warm();
    }
    Ok(verdict)
}

fn waits_for_person(at_limit: AtLimit) -> bool {
    match at_limit {
        AtLimit::Hold => true,
        AtLimit::Deny => false,
        AtLimit::Auto | AtLimit::Interrupt => {
            !RunningCodex::find().is_some_and(|codex| codex.is_exec())
        }
    }
}

/// Tells the person of each problem with the settings once.
fn notice_of_broken_settings(fault: Option<Error>, notes: &mut ThreadNotes) -> Option<String> {
    let problem = fault.map(|fault| printable(&fault.to_string()));
    if problem == notes.told_of_settings {
        return None;
    }
    notes.told_of_settings = problem.clone();
    Some(format!(
        "The other settings, and the last good ones, apply until this is corrected: {}",
        problem?
    ))
}

fn needs_ledger(
    home: &Home,
    project: &Project,
    event: &HookEvent,
    markers: &Markers,
    settings: &Settings,
    prompt: Option<&Prompt>,
) -> bool {
    if markers.mission.is_some() || markers.on_bus || settings.watches_sessions() {
        return true;
    }
    if let Some(server) = &settings.server {
        let rules =
            || Note::<ServerRules>::read(home.server_rules(&server.url, project.main_root()));
        return is_judged(event) || is_always_heard(event) || rules().value.watches_sessions;
    }
    match event.kind {
        HookKind::SessionStart(_) => home.ledger.exists(),
        HookKind::RootPrompt => prompt.is_some_and(|it| it.capture || home.ledger.exists()),
        _ => {
            is_judged(event)
                && settings
                    .policies
                    .iter()
                    .any(PolicySpec::reaches_beyond_missions)
        }
    }
}
