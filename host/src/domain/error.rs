//! Every refusal has a stable code, a cause and a next step.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::clip;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Messages quote outside input, which may be huge.
const MAX_MESSAGE_BYTES: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidArgument,
    NotFound,
    Forbidden,
    InvalidState,
    Conflict,
    IdempotencyConflict,
    LeaseConflict,
    PolicyDenied,
    PolicyFailed,
    CheckFailed,
    CheckRunning,
    StaleEvidence,
    TooLarge,
    Busy,
    StorageError,
}

impl Code {
    pub fn error(self, message: impl fmt::Display, hint: impl Into<String>) -> Error {
        let message = clip(&message.to_string(), MAX_MESSAGE_BYTES);
        Error {
            code: self,
            message,
            hint: clip(&hint.into(), MAX_MESSAGE_BYTES),
            policy: None,
            rule: None,
        }
    }

    pub fn refuse<T, E: From<Error>>(
        self,
        message: impl fmt::Display,
        hint: impl Into<String>,
    ) -> Result<T, E> {
        Err(self.error(message, hint).into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl Error {
    /// A failure to use one of hcx's own files.
    pub fn storage(path: &std::path::Path, cause: impl fmt::Display) -> Self {
        Code::StorageError.error(
            format!("Cannot use {}: {cause}.", path.display()),
            "Check its permissions and the free space. From a sandboxed shell, use hcx's MCP tools instead.",
        )
    }

    /// Whether hcx failed, as opposed to turning the request down.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, Code::Busy | Code::StorageError)
    }

    /// The refusal as every surface shows it to a program.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "error": self })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.message, self.hint)
    }
}

impl std::error::Error for Error {}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        let hint = "Run `hcx audit verify`, and restore the ledger from a backup if it is damaged.";
        Code::StorageError.error(format!("A stored record is not valid: {cause}."), hint)
    }
}
