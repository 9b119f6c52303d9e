//! What one of doctor's checks reports.

use serde::Serialize;

use crate::domain::{Code, Result};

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

pub fn problem<T>(detail: impl std::fmt::Display, fix: impl Into<String>) -> Result<T> {
    Code::InvalidState.refuse(detail, fix)
}
