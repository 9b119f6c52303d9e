//! What the engine is handed, so that it can run features without knowing them.

use std::time::Instant;

use serde_json::json;

use super::abort::{Abort, MailWait};
use super::call::{Call, Housekeeping};
use super::service::Service;
use super::tool::{Audience, Tool};
use crate::config::Toolset;
use crate::domain::{Code, Error, Result, text};
use crate::protocol::{Body, ClientSide, HookAnswer, HookCall, Outcome, Request};
use crate::store::MailSignal;

pub struct Catalogue {
    /// Every operation. No two have the same name.
    pub tools: &'static [&'static [Tool]],
    pub answer_hook: fn(&Call, &HookCall) -> Result<HookAnswer, Abort>,
    pub housekeeping: Housekeeping,
}

/// How one run of a request has ended.
pub enum Step {
    Ended(Outcome),
    AwaitsMail(MailWait),
}

impl Catalogue {
    /// `machine` is the caller's, if it runs in this process. A reader's queries are then answered with no round trip.
    pub fn handle(
        &self,
        service: &Service,
        request: &Request,
        machine: Option<&dyn ClientSide>,
    ) -> Result<Outcome> {
        let mut waiting: Option<(Instant, MailSignal)> = None;
        loop {
            let since = waiting.as_ref().map(|(since, _)| *since);
            match (self.step(service, request, machine, since)?, &waiting) {
                (Step::Ended(outcome), _) => return Ok(outcome),
                (Step::AwaitsMail(wait), Some((_, signal))) => signal.wait(wait.at_most),
                // Mail may have come since the request looked, so it looks once more before it sleeps.
                (Step::AwaitsMail(wait), None) => {
                    waiting = Some((
                        Instant::now(),
                        MailSignal::listen(&service.environment.home, &wait.name)?,
                    ))
                }
            }
        }
    }

    /// Runs a request once. Unlike [`Self::handle`], this leaves any waiting to its caller.
    pub fn step(
        &self,
        service: &Service,
        request: &Request,
        machine: Option<&dyn ClientSide>,
        waiting_since: Option<Instant>,
    ) -> Result<Step> {
        let mut call = Call::new(&self.housekeeping, service, request, machine);
        call.waiting_since = waiting_since;
        self.run(&call)
    }

    /// Runs requests of one scope, one after another, in a single transaction. That reads and writes what they have in common once.
    /// It takes no more of them after `deadline`. If it fails, none may be taken as answered.
    pub fn step_together(
        &self,
        service: &Service,
        requests: &[Request],
        deadline: Instant,
    ) -> Result<Vec<Result<Step>>> {
        let Some(first) = requests.first() else {
            return Ok(vec![]);
        };
        service.ledger.write(&first.scope, |tx| {
            let call = |request| Call::new(&self.housekeeping, service, request, None);
            call(first).keep_house(tx)?;
            let mut steps = Vec::new();
            for request in requests {
                let mut call = call(request);
                call.shared = Some(tx);
                steps.push(self.run(&call));
                if tx.has_failed() {
                    return Code::StorageError
                        .refuse("A shared transaction has failed.", "Try again.");
                }
                if Instant::now() > deadline {
                    break;
                }
            }
            Ok(steps)
        })
    }

    fn run(&self, call: &Call) -> Result<Step> {
        let outcome = match &call.request.body {
            Body::Tool {
                name, arguments, ..
            } => self.find(name)?.run(call, arguments),
            Body::Hook(hook) => (self.answer_hook)(call, hook).map(|answer| json!(answer)),
        };
        match outcome {
            Ok(reply) => Ok(Step::Ended(Outcome::Done {
                reply,
                effects: call.pending.effects.take(),
            })),
            Err(Abort::NeedsQuery(query)) => Ok(Step::Ended(Outcome::Needs(query))),
            Err(Abort::AwaitsMail(wait)) => Ok(Step::AwaitsMail(wait)),
            Err(Abort::Error(error)) => Err(error),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Tool> + use<> {
        self.tools.iter().copied().flatten()
    }

    /// The operations that are a public contract, in the order in which models are shown them.
    pub fn model_tools(&self) -> impl Iterator<Item = &'static Tool> + use<> {
        self.all().filter(|tool| tool.audience == Audience::Models)
    }

    pub fn offered_tools(&self, toolsets: &[Toolset]) -> impl Iterator<Item = &'static Tool> {
        self.model_tools()
            .filter(|tool| tool.set.is_some_and(|set| toolsets.contains(&set)))
    }

    pub fn find(&self, name: &str) -> Result<&'static Tool> {
        self.all()
            .find(|tool| tool.name == name)
            .ok_or_else(|| self.unknown(name))
    }

    pub fn find_model_tool(&self, name: &str) -> Result<&'static Tool> {
        self.model_tools()
            .find(|tool| tool.name == name)
            .ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        let names = || self.model_tools().map(|tool| tool.name);
        let hint = text::suggest(name, names())
            .unwrap_or_else(|| format!("Use one of: {}.", text::join(names())));
        Code::NotFound.error(
            format!("There is no tool {:?}.", text::clip(name, 100)),
            hint,
        )
    }
}
