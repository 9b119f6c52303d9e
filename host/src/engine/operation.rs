//! What defines an operation, and the steps that are the same for all of them.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::abort::Abort;
use super::access::Callers;
use super::call::Call;
use super::context::Context;
use crate::domain::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    Read,
    /// Writes, and asks no policy.
    Write,
    /// Writes, and may ask the policies.
    GovernedWrite,
}

/// The type holds the arguments.
pub trait Operation: DeserializeOwned + JsonSchema {
    const NAME: &'static str;
    /// Shown to models, and paid for.
    const ABOUT: &'static str;
    const KIND: OperationKind;
    const CALLERS: Callers;
    /// Whether a second call with the same arguments, and no `request_id`, changes nothing more.
    const IDEMPOTENT: bool = true;
    /// Whether it can end something that the ledger's history cannot bring back.
    const DESTRUCTIVE: bool = false;
    /// The arguments whose size it bounds itself.
    const BULK: &[&str] = &[];
    type Reply: Serialize + JsonSchema;

    /// Where some arguments make it do less than `KIND`.
    fn kind(&self) -> OperationKind {
        Self::KIND
    }

    /// Slow work beside the ledger, done before the write lock is taken.
    fn prepare(&mut self, _: &Call) -> Result<(), Abort> {
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort>;

    /// Work beside the ledger that no transaction can hold, done once the write stands.
    fn conclude(&self, _: &Call) -> Result<()> {
        Ok(())
    }
}
