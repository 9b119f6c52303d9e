//! `hcx hook`: one command for every event.
//!
//! Codex lets a call through whenever a hook is late, crashes or answers in a shape that it does not know.
//! So this keeps its own deadline, and turns every failure into a deliberate answer.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, mpsc};

use serde_json::Value;

use crate::client::hooks::invocation::Invocation;
use crate::client::hooks::{consult, fault, halting};
use crate::client::remote::HookFault;
use crate::codex::HookInput;
use crate::config::{Environment, Home};
use crate::domain::{Code, HookKind, HookVerdict, Result, ToolAction};
use crate::os::panics::catch_panic;
use crate::policy::{self, Gate};

/// What to print for the event on `stdin`. Fails only if that is no event.
pub fn run(stdin: impl Read) -> Result<Option<Value>> {
    let input = HookInput::read(stdin)?;
    Ok(respond(
        Environment::home().ok(),
        Environment::load(),
        ".".as_ref(),
        input,
    ))
}

/// `process_dir` is the directory in which Codex started the hook.
pub fn respond(
    home: Option<Home>,
    environment: Result<Environment>,
    process_dir: &Path,
    input: HookInput,
) -> Option<Value> {
    let thread_dir = input.thread_dir(process_dir).to_owned();
    let mut event = input.event()?;
    if let HookKind::BeforeTool(tool) = &mut event.kind
        && let ToolAction::Work { edits } = &mut tool.action
    {
        // They are placed in the project once that has been found.
        *edits = input
            .edited_paths()
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect();
    }
    let hook = Arc::new(Invocation {
        input,
        event,
        thread_dir,
        halting: None,
    });
    let outcome = environment
        .clone()
        .map_err(HookFault::from)
        .and_then(|environment| decide_in_time(environment, &hook));
    let verdict = outcome.unwrap_or_else(|fault| fault::verdict(home.as_ref(), &hook, &fault));

    if let (Some(halt), Ok(environment)) = (verdict.halt.clone(), environment) {
        halting::carry_out(&environment, &hook, halt, |halting| {
            let again = Invocation {
                halting: Some(halting),
                ..Invocation::clone(&hook)
            };
            decide_in_time(environment.clone(), &Arc::new(again)).ok()
        });
    }
    hook.input.render(&verdict)
}

/// Decides on another thread, so that this one can give up at the deadline whatever that is waiting for.
fn decide_in_time(
    environment: Environment,
    hook: &Arc<Invocation>,
) -> Result<HookVerdict, HookFault> {
    let home = environment.home.clone();
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::Builder::new().spawn({
        let hook = hook.clone();
        move || _ = sender.send(catch_panic(|| consult::decide(environment, &hook)))
    });
    // This thread would only wait, so it loads the policies that the other is about to ask.
    if hook.event.tool_call().is_some()
        && home
            .mission_marker(&hook.event.session)
            .is_ok_and(|it| it.is_some())
    {
        policy::preload(&home, &[Gate::Budget, Gate::Tool]);
    }
    let outcome = worker
        .ok()
        .and_then(|_| receiver.recv_timeout(hook.deadline()).ok());
    outcome.unwrap_or_else(|| Code::Busy.refuse("It did not finish in time.", "Try again."))
}
