//! `hcx hook`: one command for every event.
//!
//! Codex lets a call through whenever a hook is late, crashes or answers in a shape that it does not know.
//! So this keeps its own deadline, and turns every failure into a deliberate answer.

mod fault;
mod prompt;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::Value;

use crate::codex::{HookInput, given_bus_name, program};
use crate::config::{Environment, Home, PolicySpec, Project, Settings, Toolset, Witness};
use crate::domain::{Code, HookEvent, HookKind, HookVerdict, Result, ToolAction};
use crate::ops::gather::liveness;
use crate::ops::{Client, HookCall, compiling};
use crate::policy::{self, Gate, Policies};

/// One run of the hook.
struct Invocation {
    input: HookInput,
    event: HookEvent,
    thread_dir: PathBuf,
}

impl Invocation {
    /// Each is well inside the timeout in `hooks.json`.
    fn deadline(&self) -> Duration {
        Duration::from_millis(match self.event.kind {
            // A person is waiting.
            HookKind::RootPrompt => 1_000,
            HookKind::SessionEnd => 2_000,
            _ => 8_000,
        })
    }

    /// The event, with the details of a tool call that only the project's layout can give.
    fn event_in(&self, project: &Project) -> HookEvent {
        let locate = |path: &PathBuf| match project.locate(&path.to_string_lossy()) {
            Ok(inside) => inside.as_str().into(),
            Err(_) => project.cwd.join(path).display().to_string(),
        };
        let mut event = self.event.clone();
        if let HookKind::BeforeTool(tool) = &mut event.kind {
            tool.input = tool.action.meets_tool_gate().then(|| self.input.tool_input());
            if let ToolAction::Work { edits } = &mut tool.action {
                *edits = self.input.edited_paths().iter().map(locate).collect();
            }
        }
        event
    }
}

/// What to print for the event on `stdin`. Fails only if that is no event.
pub fn run(stdin: impl Read) -> Result<Option<Value>> {
    let input = HookInput::read(stdin)?;
    Ok(respond(Environment::home().ok(), Environment::load(), ".".as_ref(), input))
}

/// `process_dir` is the directory in which Codex started the hook.
pub fn respond(
    home: Option<Home>,
    environment: Result<Environment>,
    process_dir: &Path,
    input: HookInput,
) -> Option<Value> {
    let thread_dir = input.thread_dir(process_dir).to_owned();
    let hook = Arc::new(Invocation { event: input.event()?, input, thread_dir });
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::Builder::new().spawn({
        let hook = hook.clone();
        move || _ = sender.send(environment.and_then(|environment| decide(environment, &hook)))
    });
    // This thread would only wait, so it gets ready what the other is about to ask.
    if hook.event.tool_call().is_some()
        && let Some(home) = &home
        && home.mission_marker(&hook.event.session).is_ok_and(|it| it.is_some())
    {
        policy::preload(home, &[Gate::Budget, Gate::Tool]);
    }
    let outcome = worker.ok().and_then(|_| receiver.recv_timeout(hook.deadline()).ok());
    let outcome = outcome.unwrap_or_else(|| Code::Busy.refuse("It did not finish in time.", "Try again."));
    hook.input.render(&outcome.unwrap_or_else(|cause| fault::answer(home.as_ref(), &hook, &cause)))
}

fn decide(environment: Environment, hook: &Invocation) -> Result<HookVerdict> {
    let (home, event) = (environment.home.clone(), &hook.event);
    let is_own_tool = event.tool_call().is_some_and(|tool| matches!(tool.action, ToolAction::Own { .. }));
    if is_own_tool && event.is_root() {
        home.set_witness(
            &event.session,
            &Witness { turn: event.turn.clone(), transcript: event.transcript.clone() },
        )?;
    } else if matches!(event.kind, HookKind::SessionEnd) {
        home.clear_witness(&event.session);
    }
    prompt::forget_shown(&home, event);
    let (mut marker, mut caller) = (home.mission_marker(&event.session)?, hook.input.caller());
    caller.bus_name = given_bus_name().unwrap_or_default();
    let mut on_bus = caller.bus_name.is_some() && event.is_root() || home.bus_marker(&event.thread).exists();
    let may_concern_a_team = event.tool_call().is_some() && !is_own_tool;
    if may_concern_a_team && let Some(cause) = &hook.input.unreadable {
        return Err(cause.clone());
    }
    let is_session_start = matches!(event.kind, HookKind::SessionStart(_));
    let is_roots_prompt = matches!(event.kind, HookKind::RootPrompt);
    let is_always_heard = is_session_start || is_roots_prompt;
    if marker.is_none() && !on_bus && !may_concern_a_team && !is_always_heard {
        return Ok(HookVerdict::default());
    }
    let project = Project::find(&hook.thread_dir)?;
    let mut settings = Settings::for_client(&environment, &project)?;
    marker.take_if(|_| !settings.has(Toolset::Ledger));
    on_bus &= settings.has(Toolset::Bus);
    caller.process = (on_bus && program::parent().is_some())
        .then(std::os::unix::process::parent_id)
        .and_then(liveness::identify);
    let patience = if is_always_heard { Duration::ZERO } else { hook.deadline() / 4 };
    compiling::await_components(&home, &mut settings.policies, patience)?;
    let (prompt, _showing) = prompt::of_person(&environment, &settings, hook).unzip();
    let is_wanted = match event.kind {
        _ if marker.is_some() || on_bus || settings.server.is_some() => true,
        HookKind::SessionStart(_) => home.ledger.exists(),
        HookKind::RootPrompt => prompt.as_ref().is_some_and(|it| it.capture || home.ledger.exists()),
        _ => settings.policies.iter().any(PolicySpec::reaches_beyond_missions),
    };
    let policies = Policies::new(&home, if is_session_start { &settings.policies } else { &[] });
    let mut verdict = HookVerdict::default();
    if is_wanted {
        let call = HookCall { event: hook.event_in(&project), marked: marker.is_some(), on_bus, prompt };
        let scope = marker.map_or_else(|| project.scope(&environment).map(|(scope, _)| scope), Ok)?;
        let patience = hook.deadline() / if is_roots_prompt { 5 } else { 2 };
        let client = Client { patience, ..Client::of(environment, project, settings, scope.clone())? };
        let answer = client.hook(caller, call)?;
        answer.faults.iter().for_each(|(step, code)| fault::report(step, *code));
        match answer.in_mission {
            Some(true) => home.set_mission_marker(&event.session, &scope)?,
            Some(false) => home.clear_mission_marker(&event.session),
            None => {}
        }
        verdict = answer.verdict;
    }
    policies.warm();
    Ok(verdict)
}
