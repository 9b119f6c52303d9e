//! hcx's entries in Codex's files, among the user's own.

use crate::hosts::codex::{config_file, hooks_file};
use crate::hosts::install::{Entries, Part, Record};

const BLOCK: &str = include_str!("../../../../assets/agents-block.md");
/// By default Codex cuts a project's instructions off here, and would lose a block at their end.
const MAX_INSTRUCTION_BYTES: usize = 32 << 10;
const BLOCK_MARKS: (&str, &str) = ("<!-- hcx:begin -->", "<!-- hcx:end -->");

pub const LIMITS: Part<CodexEntries> = Part::Entries(CodexEntries::Config {
    program: None,
    underneath: String::new(),
});

pub enum CodexEntries {
    Config {
        program: Option<String>,
        underneath: String,
    },
    /// Those in `hooks.json`.
    Hooks { command: String, fails_closed: bool },
    /// A marked paragraph in `AGENTS.md`.
    Block,
}

impl Entries for CodexEntries {
    fn add_to(&self, text: &str, is_untouched: bool) -> Result<String, String> {
        match self {
            Self::Config {
                program,
                underneath,
            } => config_file::install(text, program.as_deref(), underneath),
            Self::Hooks {
                command,
                fails_closed,
            } => {
                let text = hooks_file::install(text, command, is_untouched)?;
                if *fails_closed {
                    hooks_file::fail_closed(&text)
                } else {
                    Ok(text)
                }
            }
            Self::Block => Ok(match around_block(text) {
                Some((before, _, after)) if is_untouched => format!("{before}{BLOCK}{after}"),
                Some(_) => text.into(),
                None if text.is_empty() => BLOCK.into(),
                None if text.len() + BLOCK.len() >= MAX_INSTRUCTION_BYTES => {
                    format!("{BLOCK}{text}")
                }
                None => format!(
                    "{text}{}\n{BLOCK}",
                    if text.ends_with('\n') { "" } else { "\n" }
                ),
            }),
        }
    }

    fn remove_from(&self, text: &str, record: Option<&Record>) -> Result<String, String> {
        match (self, record) {
            (Self::Config { .. }, Some(it)) => config_file::uninstall(
                text,
                Some((it.original.as_deref().unwrap_or_default(), &it.installed)),
            ),
            (
                Self::Config {
                    program: Some(_), ..
                },
                None,
            ) => config_file::uninstall(text, None),
            (Self::Hooks { .. }, _) if !text.trim().is_empty() => hooks_file::uninstall(text),
            (Self::Block, _) if let Some((before, _, after)) = around_block(text) => Ok(format!(
                "{}{after}",
                before
                    .strip_suffix('\n')
                    .filter(|it| it.ends_with('\n'))
                    .unwrap_or(before)
            )),
            _ => Ok(text.into()),
        }
    }
}

fn around_block(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once(BLOCK_MARKS.0)?;
    let (inside, after) = rest.split_once(BLOCK_MARKS.1)?;
    Some((before, inside, after.strip_prefix('\n').unwrap_or(after)))
}
