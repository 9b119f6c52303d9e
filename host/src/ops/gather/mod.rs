//! Errands: the work that only the agent's own machine can do, always outside the write lock.

mod checks;
mod files;
mod fingerprint;
pub mod liveness;
pub mod process;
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

/// An errand's name on the wire and in receipts, which stays whatever its type is called.
pub trait Named {
    const NAME: &str;
}

pub trait Errand: Named + Serialize + Into<AnyErrand> {
    type Finding: Serialize + DeserializeOwned;

    fn run(&self, machine: &Machine) -> Result<Self::Finding>;

    /// For a caller that reaches a server with no hcx of its own.
    fn run_nowhere(&self) -> Result<Self::Finding> {
        without_machine("This needs files or processes on your machine")
    }

    /// A finding answers every errand with the same key.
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

/// What the errands of one request have found so far.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Findings(BTreeMap<String, Value>);

impl Findings {
    fn key<E: Errand>(errand: &E) -> String {
        format!("{} {}", E::NAME, Digest::of_json(errand.key()))
    }

    pub fn get<E: Errand>(&self, errand: &E) -> Result<Option<E::Finding>> {
        let found = if self.0.is_empty() {
            None
        } else {
            self.0.get(&Self::key(errand))
        };
        Ok(found.map(E::Finding::deserialize).transpose()?)
    }

    fn add<E: Errand>(&mut self, errand: &E, finding: E::Finding) -> Result<()> {
        self.0
            .insert(Self::key(errand), serde_json::to_value(finding)?);
        Ok(())
    }
}

macro_rules! errands {
    ($($errand:ident = $name:literal),+) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum AnyErrand { $(#[serde(rename = $name)] $errand($errand)),+ }

        $(impl Named for $errand {
            const NAME: &str = $name;
        })+

        $(impl From<$errand> for AnyErrand {
            fn from(errand: $errand) -> Self {
                Self::$errand(errand)
            }
        })+

        impl Findings {
            pub fn gather(&mut self, errand: &AnyErrand, machine: Option<&Machine>) -> Result<()> {
                match errand { $(AnyErrand::$errand(errand) => {
                        self.add(errand, machine.map_or_else(|| errand.run_nowhere(), |it| errand.run(it))?)
                    }),+ }
            }
        }
    };
}
errands!(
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
