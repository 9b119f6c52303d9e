//! `hcx hook`: one command for every event.
//!
//! Codex lets a call through whenever a hook is late, crashes or answers in a shape that it does not know.
//! So this keeps its own deadline, and turns every failure into a deliberate answer.

mod fault;
mod prompt;

use crate::ops::compiling;
use std::io::Read;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::Value;

use crate::codex::{Answer, HookEvent, HookInput, ToolKind, given_bus_name, patch, program};
use crate::config::{Environment, Home, PolicySpec, Project, Settings, Toolset, Witness};
use crate::domain::{Code, Result};
use crate::ops::gather::liveness;
use crate::ops::{Client, HookCall};
use crate::policy::{self, Gate, Policies};

/// Room for any patch that a model can write.
const MAX_INPUT_BYTES: u64 = 32 << 20;

/// Each is well inside the timeout in `hooks.json`.
fn deadline(input: &HookInput) -> Duration {
    Duration::from_millis(match input.event {
        // A person is waiting.
        _ if input.is_roots_prompt() => 1_000,
        HookEvent::SessionEnd => 2_000,
        _ => 8_000,
    })
}

/// What to print for the event on `stdin`. Fails only if that is no event.
pub fn run(stdin: impl Read) -> Result<Option<Value>> {
    let input = parse(stdin)?;
    let home = Environment::home();
    Ok(respond(home.ok(), Environment::load(), input))
}

fn parse(mut stdin: impl Read) -> Result<HookInput> {
    let hint = "`hcx hook` is for Codex to run, with one event as JSON on stdin.";
    let invalid = |cause: &dyn std::fmt::Display| {
        Code::InvalidArgument.error(format!("The hook's input is not valid: {cause}."), hint)
    };
    let mut bytes = Vec::new();
    stdin.by_ref().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| invalid(&cause))?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Code::TooLarge
            .refuse(format!("The hook's input is over {MAX_INPUT_BYTES} bytes."), "Make smaller calls.");
    }
    serde_json::from_slice(&bytes).map_err(|cause| invalid(&cause))
}

pub fn respond(home: Option<Home>, environment: Result<Environment>, input: HookInput) -> Option<Value> {
    let (event, input) = (input.event, Arc::new(input));
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::Builder::new().spawn({
        let input = input.clone();
        move || _ = sender.send(environment.and_then(|environment| decide(environment, &input)))
    });
    // This thread would only wait, so it gets ready what the other is about to ask.
    if event == HookEvent::PreToolUse
        && let Some(home) = &home
        && home.mission_marker(&input.session).is_ok_and(|it| it.is_some())
    {
        policy::preload(home, &[Gate::Budget, Gate::Tool]);
    }
    let outcome = worker.ok().and_then(|_| receiver.recv_timeout(deadline(&input)).ok());
    let outcome = outcome.unwrap_or_else(|| Code::Busy.refuse("It did not finish in time.", "Try again."));
    outcome.unwrap_or_else(|cause| fault::answer(home.as_ref(), &input, &cause)).render(event)
}

fn decide(environment: Environment, input: &HookInput) -> Result<Answer> {
    let (home, event) = (environment.home.clone(), input.event);
    let is_own_tool = event == HookEvent::PreToolUse && input.tool_kind() == ToolKind::Own;
    if is_own_tool && input.is_root() {
        home.set_witness(
            &input.session,
            &Witness { turn: input.turn_id.clone(), transcript: input.transcript().cloned() },
        )?;
    } else if event == HookEvent::SessionEnd {
        home.clear_witness(&input.session);
    }
    prompt::forget_shown(&home, input);
    let (mut marker, mut caller) = (home.mission_marker(&input.session)?, input.caller());
    caller.bus_name = given_bus_name().unwrap_or_default();
    let mut on_bus = caller.bus_name.is_some() && input.is_root()
        || caller.id.thread().is_some_and(|it| home.bus_marker(it).exists());
    let may_concern_a_team = event == HookEvent::PreToolUse && !is_own_tool;
    let is_always_heard = event == HookEvent::SessionStart || input.is_roots_prompt();
    if event == HookEvent::Other || marker.is_none() && !on_bus && !may_concern_a_team && !is_always_heard {
        return Ok(Answer::default());
    }
    let project = Project::find(input.cwd.as_deref().unwrap_or(".".as_ref()))?;
    let mut settings = Settings::for_client(&environment, &project)?;
    marker.take_if(|_| !settings.has(Toolset::Ledger));
    on_bus &= settings.has(Toolset::Bus);
    caller.process = (on_bus && program::parent().is_some())
        .then(std::os::unix::process::parent_id)
        .and_then(liveness::identify);
    let patience = if is_always_heard { Duration::ZERO } else { deadline(input) / 4 };
    compiling::await_components(&home, &mut settings.policies, patience)?;
    let (prompt, _showing) = prompt::of_person(&environment, &settings, input).unzip();
    let is_wanted = match event {
        _ if marker.is_some() || on_bus || settings.server.is_some() => true,
        HookEvent::SessionStart => home.ledger.exists(),
        HookEvent::UserPromptSubmit => prompt.as_ref().is_some_and(|it| it.capture || home.ledger.exists()),
        _ => settings.policies.iter().any(PolicySpec::reaches_beyond_missions),
    };
    let policies =
        Policies::new(&home, if event == HookEvent::SessionStart { &settings.policies } else { &[] });
    let mut answer = Answer::default();
    if is_wanted {
        let locate = |written: &str| {
            project
                .locate(written)
                .map_or_else(|_| project.cwd.join(written).display().to_string(), |it| it.as_str().into())
        };
        let hook = HookCall {
            edited: patch::edited_by(input).iter().map(|path| locate(&path.to_string_lossy())).collect(),
            marked: marker.is_some(),
            on_bus,
            prompt,
            // Only a child's prompt is needed as it was written, for the task that it names.
            input: input.clone().without_prompt_of_root(),
        };
        let scope = marker.map_or_else(|| project.scope(&environment).map(|(scope, _)| scope), Ok)?;
        let patience = deadline(input) / if input.is_roots_prompt() { 5 } else { 2 };
        let client = Client { patience, ..Client::of(environment, project, settings, scope.clone())? };
        answer = client.hook(caller, hook)?;
        answer.faults.iter().for_each(|(step, code)| fault::report(step, *code));
        match answer.in_mission {
            Some(true) => home.set_mission_marker(&input.session, &scope)?,
            Some(false) => home.clear_mission_marker(&input.session),
            None => {}
        }
    }
    policies.warm();
    Ok(answer)
}
