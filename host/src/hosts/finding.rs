//! What one of doctor's checks reports.

use serde::Serialize;

use crate::domain::{Code, Result};

/// The name of the finding about the worktrees that a host makes for itself.
pub const WORKTREES: &str = "worktrees";
pub const REINSTALL: &str = "Run `hcx init`, or `hcx install --user` for all projects.";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Enforcement is on, but something is wasteful or out of date.
    Warn,
    Fail,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Default)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    /// Records the outcome of one check. `if_bad` says how serious its failure is.
    pub fn note(&mut self, name: &'static str, if_bad: Health, outcome: Result<String>) {
        self.0.push(match outcome {
            Ok(detail) => Finding {
                name,
                status: Health::Ok,
                detail,
                fix: None,
            },
            Err(error) => Finding {
                name,
                status: if_bad,
                detail: error.message,
                fix: Some(error.hint),
            },
        });
    }
}

pub fn problem<T>(detail: impl std::fmt::Display, fix: impl Into<String>) -> Result<T> {
    Code::InvalidState.refuse(detail, fix)
}
