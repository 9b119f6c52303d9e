//! Queries: the work that only the agent's own machine can do, always outside the write lock.

mod checks;
mod files;
mod fingerprint;
pub mod relaunch;
pub mod runner;
mod scope;
mod threads;
mod workers;
mod worktree;

use super::remote::Remote;
use crate::domain::Code;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use checks::{Checked, RunChecks};
pub use files::{Locate, Refresh, StoreFiles};
pub use fingerprint::Fingerprint;
pub use scope::{FindOwnScope, PinScope, Rebind};
pub use threads::{
    FindOrigin, Join, ListenForMail, MeasureTranscript, NoteShown, ReadTranscripts, Readings,
};
pub use workers::{FindWorkspace, Launch, Launched, StillThere, Terminate};
pub use worktree::{CompareWorktree, ReadWorktree};

use crate::config::{Environment, Project, Settings};
use crate::domain::{Digest, Result, Scope, Workplace};
use crate::store::{Artifacts, Staged, Stored};

pub struct Machine {
    pub environment: Environment,
    pub project: Project,
    pub settings: Settings,
    pub scope: Scope,
    /// Present in team mode.
    pub remote: Option<Remote>,
}

impl Machine {
    pub fn workplace(&self) -> Workplace {
        Workplace {
            machine: self.remote.as_ref().map(|remote| remote.machine.clone()),
            root: self.project.root.clone(),
        }
    }

    fn stage(&self, name: &str, content: impl std::io::Read) -> Result<Staged> {
        Artifacts::of(&self.environment.home).stage(
            name,
            content,
            self.environment.max_artifact_bytes,
        )
    }

    fn keep(&self, staged: Staged) -> Result<Stored> {
        match &self.remote {
            Some(remote) => remote
                .upload(&self.scope, &staged.read()?)
                .map(|()| staged.content),
            None => Artifacts::of(&self.environment.home).keep(staged),
        }
    }
}

/// A query's name on the wire and in receipts, which stays whatever its type is called.
pub trait Named {
    const NAME: &str;
}

pub trait Query: Named + Serialize + Into<ClientQuery> {
    type Answer: Serialize + DeserializeOwned;

    fn run(&self, machine: &Machine) -> Result<Self::Answer>;

    /// For a caller that reaches a server with no hcx of its own.
    fn run_nowhere(&self) -> Result<Self::Answer> {
        without_machine("This needs files or processes on your machine")
    }

    /// A answer answers every query with the same key.
    fn key(&self) -> Value {
        json!(self)
    }
}

pub fn without_machine<T>(need: &str) -> Result<T> {
    Code::InvalidArgument.refuse(
        format!("{need}, and you are connected straight to the server."),
        "Leave out paths and checks, or have the user connect through `hcx mcp`.",
    )
}

/// What the queries of one request have found so far.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answers(BTreeMap<String, Value>);

impl Answers {
    fn key<E: Query>(query: &E) -> String {
        format!("{} {}", E::NAME, Digest::of_json(query.key()))
    }

    pub fn get<E: Query>(&self, query: &E) -> Result<Option<E::Answer>> {
        let found = if self.0.is_empty() {
            None
        } else {
            self.0.get(&Self::key(query))
        };
        Ok(found.map(E::Answer::deserialize).transpose()?)
    }

    fn add<E: Query>(&mut self, query: &E, answer: E::Answer) -> Result<()> {
        self.0
            .insert(Self::key(query), serde_json::to_value(answer)?);
        Ok(())
    }
}

macro_rules! queries {
    ($($query:ident = $name:literal),+) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum ClientQuery { $(#[serde(rename = $name)] $query($query)),+ }

        $(impl Named for $query {
            const NAME: &str = $name;
        })+

        $(impl From<$query> for ClientQuery {
            fn from(query: $query) -> Self {
                Self::$query(query)
            }
        })+

        impl Answers {
            pub fn gather(&mut self, query: &ClientQuery, machine: Option<&Machine>) -> Result<()> {
                match query { $(ClientQuery::$query(query) => {
                        self.add(query, machine.map_or_else(|| query.run_nowhere(), |it| query.run(it))?)
                    }),+ }
            }
        }
    };
}
queries!(
    Locate = "Locate",
    StoreFiles = "StoreFiles",
    Refresh = "Refresh",
    Fingerprint = "Fingerprint",
    RunChecks = "RunChecks",
    Join = "Join",
    FindOrigin = "FindOrigin",
    ReadTranscripts = "ReadTranscripts",
    MeasureTranscript = "MeasureTranscript",
    PinScope = "PinScope",
    ListenForMail = "ListenForMail",
    FindWorkspace = "FindWorkspace",
    Launch = "Launch",
    Terminate = "Terminate",
    StillThere = "StillThere",
    NoteShown = "NoteShown",
    FindOwnScope = "FindOwnScope",
    Rebind = "Rebind",
    ReadWorktree = "ReadWorktree",
    CompareWorktree = "CompareWorktree"
);
