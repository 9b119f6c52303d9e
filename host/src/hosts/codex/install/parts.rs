//! hcx's share of one file, and how it goes in and comes out.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::starter::Starter;
use crate::config::edits::{edit_text, plain};
use crate::domain::Result;
use crate::hosts::codex::{config_file, hooks_file};

const BLOCK: &str = include_str!("../../../../assets/agents-block.md");
/// By default Codex cuts a project's instructions off here, and would lose a block at their end.
const MAX_INSTRUCTION_BYTES: usize = 32 << 10;
const BLOCK_MARKS: (&str, &str) = ("<!-- hcx:begin -->", "<!-- hcx:end -->");

pub enum Part {
    Config {
        program: Option<String>,
        underneath: String,
    },
    /// hcx's entries in `hooks.json`, which run this command.
    Hooks(String),
    /// A marked paragraph in `AGENTS.md`.
    Block,
    /// A file that is hcx's alone, until the user edits it.
    Whole(String),
    /// The project's settings, which are the user's from the start.
    Settings(Starter),
}

impl Part {
    pub const LIMITS: Self = Self::Config {
        program: None,
        underneath: String::new(),
    };

    /// Returns the file's text with this part in it. None if the file is the user's, and must stay
    /// as it is.
    pub(super) fn install(
        &self,
        path: &Path,
        text: Option<&str>,
        record: Option<&Record>,
    ) -> Result<Option<String>> {
        let untouched = record.is_some_and(|record| Some(record.installed.as_str()) == text);
        if let (Self::Whole(ours), Some(text)) = (self, text)
            && !untouched
            && plain(text) != *ours
        {
            return Ok(None);
        }
        let initial = match self {
            Self::Settings(starter) => starter.template(),
            _ => String::new(),
        };
        let edited = edit_text(path, text.unwrap_or(&initial), |text| match self {
            Self::Settings(starter) => starter.apply(text),
            Self::Config {
                program,
                underneath,
            } => config_file::install(text, program.as_deref(), underneath),
            Self::Hooks(command) => hooks_file::install(text, command, untouched),
            Self::Whole(ours) => Ok(ours.clone()),
            Self::Block => Ok(match around_block(text) {
                Some((before, _, after)) if untouched => format!("{before}{BLOCK}{after}"),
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
        });
        edited.map(Some)
    }

    /// Returns the file's text without this part. None if the file is to be removed.
    pub(super) fn uninstall(
        &self,
        path: &Path,
        text: Option<&str>,
        record: Option<&Record>,
    ) -> Result<Option<String>> {
        let Some(text) = text else { return Ok(None) };
        if let Some(record) = record.filter(|record| record.installed == text) {
            return Ok(record.original.clone());
        }
        let left = edit_text(path, text, |text| match (self, record) {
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
            (Self::Hooks(_), _) if !text.trim().is_empty() => hooks_file::uninstall(text),
            (Self::Whole(ours), _) if ours == text => Ok(String::new()),
            (Self::Block, _) if let Some((before, _, after)) = around_block(text) => Ok(format!(
                "{}{after}",
                before
                    .strip_suffix('\n')
                    .filter(|it| it.ends_with('\n'))
                    .unwrap_or(before)
            )),
            _ => Ok(text.into()),
        })?;
        let is_emptied = left != text && plain(&left).trim().is_empty();
        Ok(
            if is_emptied && record.is_none_or(|it| it.original.is_none()) {
                None
            } else {
                Some(left)
            },
        )
    }
}

fn around_block(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once(BLOCK_MARKS.0)?;
    let (inside, after) = rest.split_once(BLOCK_MARKS.1)?;
    Some((before, inside, after.strip_prefix('\n').unwrap_or(after)))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The file's text before the install. None if there was no such file.
    pub original: Option<String>,
    pub installed: String,
}
