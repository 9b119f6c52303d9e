//! The `[[rules]]` of a settings file. The host only checks how they are written; the `rules` component applies them.

use serde::{Deserialize, Serialize};

use crate::domain::Patterns;
use schemars::JsonSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Such as "git push". Options and paths in it may stand anywhere in the command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<String>,
    /// Written as in a .gitignore file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    /// Such as "mcp__github__*".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<String>,
    verdict: Verdict,
    who: Who,
    /// What the agent should do instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Warn,
    Ask,
    #[default]
    Deny,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Who {
    #[default]
    Everyone,
    Subagents,
}

impl Rule {
    /// Why the rule could never match, with what to write instead.
    pub fn flaw(&self) -> Option<(String, &'static str)> {
        if self.commands.is_empty() && self.paths.is_empty() && self.tools.is_empty() {
            return Some(("names nothing".into(), "Give it commands, paths or tools."));
        }
        let is_no_simple_command = |it: &&String| {
            it.trim().is_empty() || it.contains(['|', '&', ';', '<', '>', '"', '\'', '`'])
        };
        if let Some(command) = self.commands.iter().find(is_no_simple_command) {
            return Some((
                format!("has the command {command:?}, which is not one simple command"),
                "Write a program and its words, with no quotes, pipes or redirections.",
            ));
        }
        if let Some(tool) = self
            .tools
            .iter()
            .find(|it| it.is_empty() || it.contains(char::is_whitespace))
        {
            return Some((
                format!("has the tool {tool:?}, which is no tool's name"),
                "Write it as mcp__SERVER__TOOL.",
            ));
        }
        let path = self.paths.iter().find(|it| !Patterns::can_match(it))?;
        Some((
            format!("has the path {path:?}, which matches no file"),
            "Write it as in a .gitignore file.",
        ))
    }
}
