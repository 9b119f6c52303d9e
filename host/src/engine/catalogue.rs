//! What the engine is handed, so that it can run features without knowing them.

use super::abort::Abort;
use super::call::Call;
use super::context::Context;
use super::tool::{Audience, Tool};
use crate::config::Toolset;
use crate::domain::{Code, Error, Result, text};
use crate::protocol::{HookAnswer, HookCall};

pub struct Catalogue {
    /// Every operation. No two have the same name.
    pub tools: &'static [&'static [Tool]],
    pub answer_hook: fn(&Call, &HookCall) -> Result<HookAnswer, Abort>,
    /// Runs at the start of every write transaction. What it writes is kept even if the operation is then refused.
    pub housekeep: fn(&Context) -> Result<()>,
    /// Whether `housekeep` has work to do that would change what a reader sees.
    pub needs_housekeeping: fn(&Context) -> Result<bool>,
    /// Runs ahead of each operation that writes, as part of it.
    pub notice_caller: fn(&Context) -> Result<(), Abort>,
}

impl Catalogue {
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
