//! `hcx hook`: one command for every event.
//!
//! Codex lets a call through whenever a hook is late, crashes or answers in a shape that it does not know.
//! So this keeps its own deadline, and turns every failure into a deliberate answer.

mod relay;
pub mod resident;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};

use serde_json::Value;

use crate::client::hooks::invocation::Invocation;
use crate::client::hooks::{decide, fault, halt, stand_in, stop_checks, turns};
use crate::client::remote::HookFault;
use crate::client::thread_record::ThreadRecord;
use crate::config::{Environment, Home};
use crate::conventions::CHECKS_VARIABLE;
use crate::domain::{Error, HookVerdict, Result};
use crate::hosts::{Host, Payload};
use crate::os::panics::catch_panic;
use crate::policy::{self, Gate};

/// Room for nearly every event, so that it is read in one go.
const USUAL_BYTES: usize = 4 << 10;

/// The event's start, and what the resident has made of it.
struct FirstTry {
    home: Option<Home>,
    start: Vec<u8>,
    relayed: Option<relay::Outcome>,
}

static FIRST_TRY: LazyLock<FirstTry> = LazyLock::new(|| {
    let (home, mut start) = (Environment::home().ok(), Vec::with_capacity(USUAL_BYTES));
    let read = std::io::stdin()
        .take(relay::MAX_BYTES as u64)
        .read_to_end(&mut start);
    let relayed = match (&home, read) {
        (Some(home), Ok(bytes)) if bytes < relay::MAX_BYTES => relay::ask(home, &start),
        _ => None,
    };
    FirstTry {
        home,
        start,
        relayed,
    }
});

impl FirstTry {
    /// This is the usual case, in which the event need not even be parsed here.
    fn has_nothing_to_say(&self) -> bool {
        matches!(&self.relayed, Some(Ok(verdict)) if verdict.is_empty())
    }
}

/// Whether this process was started as `hcx hook`.
pub fn is_this_process() -> bool {
    std::env::args_os().skip(1).eq(["hook"])
}

fn runs_checks() -> bool {
    std::env::var_os(CHECKS_VARIABLE).is_some_and(|step| step == "checks")
}

/// Ends this process if it is a hook to which the resident has nothing to say. It is made to run before `main`.
pub fn exit_if_silent() {
    if is_this_process()
        && !runs_checks()
        && std::env::var_os("HCX_LOG").is_none()
        && FIRST_TRY.has_nothing_to_say()
    {
        crate::os::process::exit_at_once();
    }
}

/// What to print for the event on stdin. Fails only if that is no event.
pub fn run(host: &dyn Host) -> Result<Option<Value>> {
    let mut stdin = std::io::stdin();
    if runs_checks() {
        let hook = Invocation::of(host.decode(&mut stdin)?, ".".as_ref());
        return Ok(hook.and_then(|hook| {
            hook.payload
                .encode(&stop_checks::answer(Environment::load(), &hook))
        }));
    }
    let FirstTry {
        home,
        start,
        relayed,
    } = &*FIRST_TRY;
    if relayed.is_some() {
        tracing::debug!("the resident has decided");
    }
    if FIRST_TRY.has_nothing_to_say() {
        return Ok(None);
    }
    let input = host.decode(&mut start.chain(stdin))?;
    if let (Some(home), Some(response)) = (home, input.unrecorded_response()) {
        stand_in::append(host, home, response)?;
    }
    Ok(Invocation::of(input, ".".as_ref()).and_then(|hook| {
        decide_and_encode(home.clone(), Environment::load(), hook, relayed.clone())
    }))
}

/// Answers an event in this process. `process_dir` is the directory in which Codex would have started the hook.
pub fn respond(
    environment: Environment,
    process_dir: &Path,
    input: Box<dyn Payload>,
) -> Option<Value> {
    let hook = Invocation::of(input, process_dir)?;
    decide_and_encode(Some(environment.home.clone()), Ok(environment), hook, None)
}

/// Decides unless the resident has, and carries the verdict out.
fn decide_and_encode(
    home: Option<Home>,
    environment: Result<Environment>,
    hook: Invocation,
    relayed: Option<relay::Outcome>,
) -> Option<Value> {
    let hook = Arc::new(hook);
    let followed = environment
        .as_ref()
        .ok()
        .filter(|_| relayed.is_none())
        .map(|environment| {
            catch_panic(|| Ok::<_, Error>(turns::follow(environment, &hook))).unwrap_or_default()
        });
    let outcome = relayed.unwrap_or_else(|| decide_in_time(environment.clone()?, &hook));
    let mut verdict = outcome.unwrap_or_else(|fault| fault::verdict(home.as_ref(), &hook, &fault));

    if let (Some(halt), Ok(environment)) = (verdict.halt.clone(), environment) {
        let hook = hook
            .next_request()
            .unwrap_or_else(|| Invocation::clone(&hook));
        let ends_turn = halt::carry_out(&environment, &hook, halt, |halting| {
            let again = Invocation {
                halting: Some(halting),
                ..Invocation::clone(&hook)
            };
            decide_in_time(environment.clone(), &Arc::new(again)).ok()
        });
        verdict.halt.take_if(|_| !ends_turn);
    }
    hook.payload
        .encode(&verdict.and(followed.unwrap_or_default()))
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
        move || _ = sender.send(catch_panic(|| decide::decide(&environment, &hook, None)))
    });
    // This thread would only wait, so it loads the policies that the other is about to ask.
    if hook.event.tool_call().is_some()
        && ThreadRecord::read(&home, &hook.event.session).is_ok_and(|it| it.mission.is_some())
    {
        policy::preload(&home, &[Gate::Budget, Gate::Tool]);
    }
    let outcome = worker
        .ok()
        .and_then(|_| receiver.recv_timeout(hook.deadline()).ok());
    outcome.unwrap_or_else(relay::too_late)
}
