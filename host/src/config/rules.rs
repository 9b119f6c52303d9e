//! The `[[rules]]` of a settings file. The host only checks how they are written; the `rules` component applies them.

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::Patterns;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// What the log calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Such as "git push". Options and paths in it may stand anywhere in the command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<String>,
    /// Files that may not be edited, as in a .gitignore file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    /// Tool names, such as `mcp__github__*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<String>,
    /// Files that no command may show, such as ".env".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reads: Vec<String>,
    /// Paths that no command may delete recursively, unless undo could bring them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deletes: Vec<String>,
    /// Commands that this rule leaves alone, such as "git push --dry-run".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unless: Vec<String>,
    /// `deny` by default.
    verdict: Verdict,
    /// `everyone` by default.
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
        if [
            &self.commands,
            &self.paths,
            &self.tools,
            &self.reads,
            &self.deletes,
        ]
        .iter()
        .all(|list| list.is_empty())
        {
            return Some((
                "names nothing".into(),
                "Give it commands, paths, tools, reads or deletes.",
            ));
        }
        let is_no_simple_command = |it: &&String| {
            it.trim().is_empty() || it.contains(['|', '&', ';', '<', '>', '"', '\'', '`'])
        };
        if let Some(command) = self
            .commands
            .iter()
            .chain(&self.unless)
            .find(is_no_simple_command)
        {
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
        let path = self
            .paths
            .iter()
            .chain(&self.reads)
            .chain(&self.deletes)
            .find(|it| !Patterns::can_match(it))?;
        Some((
            format!("has the path {path:?}, which matches no file"),
            "Write it as in a .gitignore file.",
        ))
    }
}

/// Each is a pack that comes with hcx, in `host/assets/presets`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Irreversible,
    Secrets,
    Git,
}

impl Preset {
    pub fn text(self) -> &'static str {
        match self {
            Self::Irreversible => include_str!("../../assets/presets/irreversible/hcx.toml"),
            Self::Secrets => include_str!("../../assets/presets/secrets/hcx.toml"),
            Self::Git => include_str!("../../assets/presets/git/hcx.toml"),
        }
    }

    pub fn rules(self) -> &'static [Rule] {
        #[derive(Default, Deserialize)]
        struct Written {
            rules: Vec<Rule>,
        }
        static PARSED: [OnceLock<Written>; 3] = [const { OnceLock::new() }; 3];
        &PARSED[self as usize]
            .get_or_init(|| toml_edit::de::from_str(self.text()).unwrap_or_default())
            .rules
    }
}
