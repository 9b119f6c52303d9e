//! What the engine is handed, so that it can run features without knowing them.

use serde_json::json;

use super::abort::Abort;
use super::call::{Call, Housekeeping};
use super::service::Service;
use super::tool::{Audience, Tool};
use crate::config::Toolset;
use crate::domain::{Code, Error, Result, text};
use crate::protocol::{Body, ClientSide, HookAnswer, HookCall, Outcome, Request};

pub struct Catalogue {
    /// Every operation. No two have the same name.
    pub tools: &'static [&'static [Tool]],
    pub answer_hook: fn(&Call, &HookCall) -> Result<HookAnswer, Abort>,
    pub housekeeping: Housekeeping,
}

impl Catalogue {
    /// `machine` is the caller's, if it runs in this process. A reader's queries are then answered with no round trip.
    pub fn handle(
        &self,
        service: &Service,
        request: &Request,
        machine: Option<&dyn ClientSide>,
    ) -> Result<Outcome> {
        let call = Call::new(&self.housekeeping, service, request, machine);
        let outcome = match &request.body {
            Body::Tool {
                name, arguments, ..
            } => self.find(name)?.run(&call, arguments),
            Body::Hook(hook) => (self.answer_hook)(&call, hook).map(|answer| json!(answer)),
        };
        match outcome {
            Ok(reply) => Ok(Outcome::Done {
                reply,
                effects: call.pending.effects.take(),
            }),
            Err(Abort::NeedsQuery(query)) => Ok(Outcome::Needs(*query)),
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
