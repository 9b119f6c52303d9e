//! Queries about Codex's threads. Only numbers and ids leave a transcript.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Query;
use crate::domain::{AgentId, Meter, Origin, Reading, Result, ThreadId};

/// Marks the session as being in a mission, for its hooks to see, and returns a meter for its root
/// thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub session: ThreadId,
    pub hooked: bool,
}

impl Query for Join {
    const NAME: &str = "Join";
    type Answer = Option<Meter>;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FindOrigin {
    pub transcript: PathBuf,
}

impl Query for FindOrigin {
    const NAME: &str = "FindOrigin";
    type Answer = Option<Origin>;
}

/// Asks for a meter that leaves out what the transcript already holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct MeasureTranscript {
    pub transcript: PathBuf,
}

impl Query for MeasureTranscript {
    const NAME: &str = "MeasureTranscript";
    type Answer = Meter;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadTranscripts {
    pub meters: Vec<(AgentId, Meter)>,
    /// Whether these are the meters of a session. A thread's meter in a mission is at another place in its transcript.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_session: bool,
}

impl Query for ReadTranscripts {
    const NAME: &str = "ReadTranscripts";
    type Answer = Readings;

    fn answer_without_machine(&self) -> Result<Self::Answer> {
        Ok(Readings::default())
    }

    /// Any reading answers this query. Other hooks keep moving the meters, so a key made from them
    /// might never match again.
    fn key(&self) -> Value {
        if self.of_session {
            "session".into()
        } else {
            Value::Null
        }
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
