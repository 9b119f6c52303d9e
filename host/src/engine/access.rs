//! Who may call an operation. The engine checks this before the operation runs.
//!
//! These rules depend only on the caller and its token. Who may act on one task or mission is for the operation to say.

use crate::domain::{Access, Code, Result};
use crate::protocol::Request;

/// Whatever an operation declares, a token must reach the request's scope, and a read-only token cannot write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    Anyone,
    /// Anyone whose token is not confined to one scope. The text names what spans scopes, to open the refusal.
    Unconfined(&'static str),
    /// Anyone may read, and only the operator may write. The text completes "Only the operator may".
    OperatorWrites(&'static str),
    /// Only an operator whose token has no scope, even to read. The texts are those of the two variants above.
    Administrator {
        verb: &'static str,
        subject: &'static str,
    },
}

impl Callers {
    pub(super) fn admit(self, request: &Request, writes: bool) -> Result<()> {
        if let Self::Unconfined(subject) = self {
            require_every_scope(request, subject)?;
        }
        if writes {
            require_writer(request)?;
        }
        match self {
            Self::OperatorWrites(what) if writes => request.caller.require_operator(what),
            Self::Administrator { verb, subject } => {
                request.caller.require_operator(verb)?;
                require_writer(request)?;
                require_every_scope(request, subject)
            }
            _ => Ok(()),
        }
    }
}

pub fn require_writer(request: &Request) -> Result<()> {
    match &request.token {
        Some(token) if token.access == Access::ReadOnly => Code::Forbidden.refuse(
            format!("The token {} is read-only.", token.name),
            "The user needs an agent or operator token.",
        ),
        _ => Ok(()),
    }
}

fn require_every_scope(request: &Request, subject: &str) -> Result<()> {
    if request.confinement().is_none() {
        return Ok(());
    }
    Code::Forbidden.refuse(
        format!("{subject} spans scopes, and this token reaches one."),
        "The user needs a token with no scope.",
    )
}
