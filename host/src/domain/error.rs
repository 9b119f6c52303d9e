//! Every refusal has a stable code, a cause and a next step.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::clip;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Messages and hints are cut to this length, since they may quote outside input of any size.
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
    /// A bug in hcx, such as a panic.
    InternalError,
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
            approval: None,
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
    /// The id of the request in the inbox, where a policy has left the call to a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<str>>,
}

impl Error {
    /// A failure to use one of hcx's own files.
    pub fn storage(path: &std::path::Path, cause: impl fmt::Display) -> Self {
        Code::StorageError.error(
            format!("Cannot use {}: {cause}.", path.display()),
            "Check its permissions and the free space. From a sandboxed shell, use hcx's MCP tools instead.",
        )
    }

    /// A bug in hcx, found at `source` in its code.
    pub fn internal(cause: impl fmt::Display, source: impl fmt::Display) -> Self {
        Code::InternalError.error(
            format!("hcx has a bug: {cause} (at {source})."),
            "Tell the user, who can report it with this message.",
        )
    }

    /// Whether hcx failed, as opposed to turning the request down.
    pub fn is_fault(&self) -> bool {
        matches!(
            self.code,
            Code::Busy | Code::StorageError | Code::InternalError
        )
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

/// JSON from outside, and stored records, are decoded by functions that name their own errors. What is left is hcx
/// failing to convert a value that it made itself.
impl From<serde_json::Error> for Error {
    #[track_caller]
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(cause, std::panic::Location::caller())
    }
}
