//! What defines an operation, and the steps that are the same for all of them.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::abort::Abort;
use super::access::Callers;
use super::call::Call;
use super::context::Context;
use super::problems::Problems;
use crate::domain::{Result, secrets};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    Read,
    /// It writes, and asks no policy.
    Write,
    /// It writes, and may ask the policies, so they are compiled before the write lock is taken.
    GovernedWrite,
}

/// One thing that can be asked of hcx. The implementing type holds the arguments, and its JSON
/// Schema is derived from it.
pub trait Operation: DeserializeOwned + JsonSchema {
    const NAME: &'static str;
    /// The description. Models are shown it in every session, so each word costs tokens.
    const ABOUT: &'static str;
    const KIND: OperationKind;
    const CALLERS: Callers;
    /// Whether a second call with the same arguments, and no `request_id`, changes nothing more.
    const IDEMPOTENT: bool = true;
    /// Whether it can end something that the ledger's history cannot bring back.
    const DESTRUCTIVE: bool = false;
    /// The arguments that may exceed the usual limit on text, because the operation limits them
    /// itself.
    const BULK: &[&str] = &[];
    type Reply: Serialize + JsonSchema;

    /// Checks what the schema cannot, such as a name from the settings, and corrects it where its meaning is plain. The
    /// arguments may still be of any shape, so that these problems are reported together with those of their shape.
    fn check_arguments(_: &Call, _: &mut Value, _: &mut Problems) -> Result<(), Abort> {
        Ok(())
    }

    /// Takes what looks like a secret out of the arguments, before they are stored or leave the machine. `is_shared` says
    /// that they are bound for a team's ledger.
    fn redact(arguments: &mut Value, _is_shared: bool) {
        secrets::redact_texts(arguments);
    }

    /// The kind of this one call, for an operation that only reads when given certain arguments.
    fn kind(&self) -> OperationKind {
        Self::KIND
    }

    /// Does any slow work before the write lock is taken. It runs again if the request is sent
    /// again.
    fn prepare(&mut self, _: &Call) -> Result<(), Abort> {
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort>;

    /// Does work that cannot be part of a transaction, after the write has been committed.
    fn after_commit(&self, _: &Call) -> Result<()> {
        Ok(())
    }
}
