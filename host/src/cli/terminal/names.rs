//! How agents are named to a person.

use serde_json::Value;

use crate::domain::AgentId;
use crate::domain::text::printable;

/// The `names` of one reply.
#[derive(Clone, Copy)]
pub struct Names<'a>(&'a Value);

impl<'a> Names<'a> {
    pub fn in_reply(reply: &'a Value) -> Self {
        Self(&reply["names"])
    }

    /// An agent that is no Codex thread goes by its id.
    pub fn of(self, agent: &AgentId) -> String {
        let id = agent.to_string();
        printable(self.0[&id].as_str().unwrap_or(&id))
    }
}
