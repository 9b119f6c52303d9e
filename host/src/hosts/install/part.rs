//! hcx's share of one file, and how it goes in and comes out.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Starter;
use crate::config::edits::{edit_text, plain};
use crate::domain::Result;

pub enum Part<E> {
    /// hcx's entries in a file that may have the user's too.
    Entries(E),
    /// A file that is hcx's alone, until the user edits it.
    Whole(String),
    /// The project's settings, which are the user's from the start.
    Settings(Box<Starter>),
}

/// A host's way of keeping hcx's entries in a file. An error says what is wrong with the text.
pub trait Entries {
    /// `is_untouched` tells that the file is as the last install left it.
    fn add_to(&self, text: &str, is_untouched: bool) -> Result<String, String>;
    fn remove_from(&self, text: &str, record: Option<&Record>) -> Result<String, String>;
    /// Whether a file with this text is as good as none.
    fn is_blank(text: &str) -> bool {
        text.trim().is_empty()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The file's text before the install. None if there was no such file.
    pub original: Option<String>,
    pub installed: String,
}

impl<E: Entries> Part<E> {
    /// Returns the file's text with this part in it. None if the file is the user's, and must stay
    /// as it is.
    pub(super) fn install(
        &self,
        path: &Path,
        text: Option<&str>,
        record: Option<&Record>,
    ) -> Result<Option<String>> {
        let is_untouched = record.is_some_and(|record| Some(record.installed.as_str()) == text);
        let initial = match (self, text) {
            (Self::Whole(ours), Some(text)) if !is_untouched && plain(text) != *ours => {
                return Ok(None);
            }
            (Self::Settings(starter), _) => starter.template(),
            _ => String::new(),
        };
        let edited = edit_text(path, text.unwrap_or(&initial), |text| match self {
            Self::Entries(entries) => entries.add_to(text, is_untouched),
            Self::Whole(ours) => Ok(ours.clone()),
            Self::Settings(starter) => starter.apply(text),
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
        let left = edit_text(path, text, |text| match self {
            Self::Entries(entries) => entries.remove_from(text, record),
            Self::Whole(ours) if ours == text => Ok(String::new()),
            _ => Ok(text.into()),
        })?;
        let is_emptied = left != text && (plain(&left).is_empty() || E::is_blank(&plain(&left)));
        Ok((!is_emptied || record.is_some_and(|it| it.original.is_some())).then_some(left))
    }
}
