//! Queries about Codex's threads. Only numbers and ids leave a transcript.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Machine, Query};
use crate::codex::transcript::{self, Origin};
use crate::domain::{AgentId, Citation, Meter, Reading, Result, ThreadId};
use crate::os::files;

/// Tells the session's hooks that it is entering a mission, and starts a meter for its root.
#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    pub session: ThreadId,
    pub hooked: bool,
}

impl Query for Join {
    type Answer = Option<Meter>;

    fn run(&self, machine: &Machine) -> Result<Option<Meter>> {
        let home = &machine.environment.home;
        // Ahead of the commit: a marker too many costs a look at the ledger, one too few switches hooks off.
        home.set_mission_marker(&self.session, &machine.scope)?;
        let path = home
            .hook_marker(&self.session)
            .filter(|_| self.hooked)
            .and_then(|marker| marker.transcript);
        Ok(path.map(|path| transcript::meter_from_now(&path)))
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}

/// Tells the thread's hooks that it has a name on the bus.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListenForMail {
    pub thread: ThreadId,
}

impl Query for ListenForMail {
    type Answer = ();

    fn run(&self, machine: &Machine) -> Result<()> {
        let marker = machine.environment.home.bus_marker(&self.thread);
        if marker.exists() {
            Ok(())
        } else {
            files::store(&marker, "")
        }
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NoteShown {
    pub thread: ThreadId,
    pub citations: Vec<Citation>,
}

impl Query for NoteShown {
    type Answer = ();

    /// A failure only means that a memory is shown again.
    fn run(&self, machine: &Machine) -> Result<()> {
        let lines: String = self
            .citations
            .iter()
            .map(|citation| format!("{citation}\n"))
            .collect();
        _ = files::open_to_append(&machine.environment.home.shown_memories(&self.thread))
            .map(|mut file| file.write_all(lines.as_bytes()));
        Ok(())
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FindOrigin {
    pub transcript: PathBuf,
}

impl Query for FindOrigin {
    type Answer = Option<Origin>;

    fn run(&self, _: &Machine) -> Result<Option<Origin>> {
        Ok(transcript::origin(&self.transcript))
    }
}

/// A meter that starts at the transcript's end.
#[derive(Debug, Serialize, Deserialize)]
pub struct MeasureTranscript {
    pub transcript: PathBuf,
}

impl Query for MeasureTranscript {
    type Answer = Meter;

    fn run(&self, _: &Machine) -> Result<Meter> {
        Ok(transcript::meter_from_now(&self.transcript))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadTranscripts {
    pub meters: Vec<(AgentId, Meter)>,
}

/// Leaves out a transcript that cannot be read.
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

impl Query for ReadTranscripts {
    type Answer = Readings;

    fn run(&self, _: &Machine) -> Result<Readings> {
        let readings = self.meters.iter().filter_map(|(agent, meter)| {
            let reading = transcript::read(meter)
                .inspect_err(|cause| tracing::debug!("{agent} was not metered: {cause}"));
            Some((agent.clone(), reading.ok()?))
        });
        Ok(Readings(readings.collect()))
    }

    /// Other hooks keep moving the meters, and a reading is good from any earlier offset.
    fn key(&self) -> Value {
        Value::Null
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(Readings::default())
    }
}
