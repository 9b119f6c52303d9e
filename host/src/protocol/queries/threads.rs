//! Queries about Codex's threads. Only numbers and ids leave a transcript.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Query;
use crate::domain::{AgentId, HostId, Meter, Origin, Reading, Result, ThreadId};

/// Marks the session as being in a mission, for its hooks to see, and finds where the mission starts in its root's transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub host: HostId,
    pub session: ThreadId,
    pub hooked: bool,
    pub meter: Option<Meter>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Joined {
    /// What the transcript holds beyond the thread's meter.
    Since(Reading),
    /// A meter that starts at the present response, for a thread that had none to go on with.
    From(Meter),
    Unmetered,
}

impl Query for Join {
    type Answer = Joined;

    fn answer_without_machine(&self) -> Result<Joined> {
        Ok(Joined::Unmetered)
    }

    fn key(&self) -> Value {
        Value::Null
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FindOrigin {
    pub host: HostId,
    pub transcript: PathBuf,
}

impl Query for FindOrigin {
    type Answer = Option<Origin>;
}

/// Asks for a meter that leaves out what the transcript already holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct MeasureTranscript {
    pub host: HostId,
    pub transcript: PathBuf,
}

impl Query for MeasureTranscript {
    type Answer = Meter;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadTranscripts {
    pub meters: Vec<(AgentId, Meter)>,
}

impl Query for ReadTranscripts {
    type Answer = Readings;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(Readings::default())
    }

    /// Any reading answers this query. Other hooks keep moving the meters, so a key made from them
    /// might never match again.
    fn key(&self) -> Value {
        Value::Null
    }
}

/// What each transcript holds beyond its meter. A transcript that cannot be read is left out.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Readings(pub Vec<(AgentId, Reading)>);

impl Readings {
    pub fn of(&self, agent: &AgentId) -> Option<&Reading> {
        self.0
            .iter()
            .find(|(id, _)| id == agent)
            .map(|(_, reading)| reading)
    }
}
