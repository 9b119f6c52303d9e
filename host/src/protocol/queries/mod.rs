//! What an operation can ask of the agent's machine.
//!
//! An operation that needs a file, a transcript or a check's result calls `Context::need` with a query. Its
//! transaction is undone, the client answers with no lock held, and the request is sent again with the answer.

mod checks;
mod copies;
mod files;
mod project;
mod snapshots;
mod threads;
mod workers;

use std::collections::BTreeMap;

pub use checks::{Checked, RunChecks};
pub use copies::{Conflicts, Land, MakeCopy, Merging, UpdateCopy};
pub use files::{Fingerprint, Locate, Refresh, StoreFiles, StoredFiles};
pub use project::{CompareWorktree, FindOwnScope, ReadWorktree};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use snapshots::{
    FindMissing, LocateWorkspaces, MakeDiffs, Moment, Observe, Observed, TakeOut, TakenOut,
};
pub use threads::{FindOrigin, Join, Joined, MeasureTranscript, ReadTranscripts, Readings};
pub use workers::{FindWorkspace, Launch, Launched, StillThere, Workspace};

use crate::domain::{Code, Digest, Error, Result};

pub trait Query: Named + Serialize + Into<ClientQuery> {
    type Answer: Serialize + DeserializeOwned;

    /// The answer for a caller that reaches a team's server with no hcx of its own.
    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Err(needs_machine(
            "This needs files or processes on your machine",
        ))
    }

    /// Two queries with the same key share one answer.
    fn key(&self) -> Value {
        json!(self)
    }
}

pub trait Named {
    const NAME: &str;
}

macro_rules! queries {
    ($($query:ident),+) => {
        /// Any query, as it is sent.
        #[derive(Debug, Serialize, Deserialize, derive_more::From)]
        pub enum ClientQuery {
            $($query($query)),+
        }

        impl ClientQuery {
            /// The same query, with its type erased.
            pub(super) fn erased(&self) -> &dyn ErasedQuery {
                match self {
                    $(Self::$query(query) => query),+
                }
            }
        }

        $(impl Named for $query {
            const NAME: &str = stringify!($query);
        })+
    };
}

queries! {
    Locate, StoreFiles, Refresh, Fingerprint, RunChecks, Join, FindOrigin, ReadTranscripts, MeasureTranscript, FindWorkspace, Launch,
    StillThere, FindOwnScope, ReadWorktree, CompareWorktree, Observe, MakeDiffs, TakeOut, FindMissing, LocateWorkspaces, MakeCopy, UpdateCopy, Land
}

/// The parts of [`Query`] that do not depend on the type of its answer.
pub(super) trait ErasedQuery {
    /// The key under which [`Answers`] holds its answer.
    fn id(&self) -> String;
    fn json_without_machine(&self) -> Result<Value>;
}

impl<Q: Query> ErasedQuery for Q {
    fn id(&self) -> String {
        format!("{} {}", Q::NAME, Digest::of_json(self.key()))
    }

    fn json_without_machine(&self) -> Result<Value> {
        Ok(serde_json::to_value(self.answer_without_machine()?)?)
    }
}

/// The refusal for a caller that has no hcx of its own. `need` is the start of its first sentence.
pub fn needs_machine(need: &str) -> Error {
    Code::InvalidArgument.error(
        format!("{need}, and you are connected straight to the server."),
        "Leave out paths and checks, or have the user connect through `hcx mcp`.",
    )
}

/// The answers that the client has given so far during one request.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answers(BTreeMap<String, Value>);

impl Answers {
    pub fn get<Q: Query>(&self, query: &Q) -> Result<Option<Q::Answer>> {
        // Most requests have no answers, and are spared the digest.
        if self.0.is_empty() {
            return Ok(None);
        }
        let answer = self.0.get(&query.id()).map(Q::Answer::deserialize);
        answer.transpose().map_err(|cause| {
            Code::InvalidArgument.error(
                format!("The answer to {} is not valid: {cause}.", Q::NAME),
                "Upgrade the server, then its clients.",
            )
        })
    }

    pub(super) fn insert(&mut self, query: &ClientQuery, answer: Value) {
        self.0.insert(query.erased().id(), answer);
    }
}
