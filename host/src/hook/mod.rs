//! `hcx hook`: one command for every event.
//!
//! Codex lets a call through whenever a hook is late, crashes or answers in a shape that it does not know.
//! So this keeps its own deadline, and turns every failure into a deliberate answer.

mod compiling;
mod fault;

use std::io::Read;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::Value;

pub use compiling::compile;

use crate::codex::{Answer, HookEvent, HookInput, ToolKind, patch};
use crate::config::{Environment, Home, PolicySpec, Project, Settings, Witness};
use crate::domain::{Code, Result};
use crate::ops::{Client, HookCall};
use crate::policy::Policies;

/// Room for any patch that a model can write.
const MAX_INPUT_BYTES: u64 = 32 << 20;

/// Each is well inside the timeout in `hooks.json`.
fn deadline(event: HookEvent) -> Duration {
    Duration::from_millis(match event {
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
    let outcome = worker.ok().and_then(|_| receiver.recv_timeout(deadline(event)).ok());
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
    let marker = home.mission_marker(&input.session)?;
    let may_concern_a_team = event == HookEvent::PreToolUse && !is_own_tool;
    if event == HookEvent::Other
        || marker.is_none() && !may_concern_a_team && event != HookEvent::SessionStart
    {
        return Ok(Answer::default());
    }
    let project = Project::find(input.cwd.as_deref().unwrap_or(".".as_ref()))?;
    let mut settings = Settings::load(&home, &project)?;
    let patience = if event == HookEvent::SessionStart { Duration::ZERO } else { deadline(event) / 4 };
    compiling::await_components(&home, &mut settings.policies, patience)?;
    let is_wanted = match event {
        _ if marker.is_some() => true,
        HookEvent::SessionStart => home.ledger.exists(),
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
            input: input.clone(),
        };
        let scope = marker.map_or_else(|| project.scope(&environment).map(|(scope, _)| scope), Ok)?;
        let client = Client {
            patience: deadline(event) / 2,
            ..Client::of(environment, project, settings, scope.clone())
        };
        answer = client.hook(hook)?;
        match answer.in_mission {
            Some(true) => home.set_mission_marker(&input.session, &scope)?,
            Some(false) => home.clear_mission_marker(&input.session),
            None => {}
        }
    }
    policies.warm();
    Ok(answer)
}
