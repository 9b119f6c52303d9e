//! Reads a thread's transcript before a team's server asks for it, so that a hook takes one request and not two.
//!
//! The server uses a reading only if it began exactly where the ledger's meter stands. So a note that is out of date,
//! torn or lost costs a second request, and nothing more.

use std::path::PathBuf;

use crate::codex::transcript;
use crate::config::Home;
use crate::domain::{Digest, Reading, ThreadId};
use crate::os::files;
use crate::protocol::{HookCall, OwnMeters, ServerRules};

pub struct KnownMeters {
    path: PathBuf,
    meters: OwnMeters,
}

impl KnownMeters {
    pub fn of(home: &Home, thread: &ThreadId) -> Self {
        let path = home.thread_meters(thread);
        let stored = std::fs::read(&path)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        Self {
            path,
            meters: stored.unwrap_or_default(),
        }
    }

    pub fn read_ahead(&self, call: &HookCall, rules: ServerRules) -> Vec<(Digest, Reading)> {
        let OwnMeters {
            of_mission,
            of_session,
        } = &self.meters;
        let in_use = [
            (of_mission, call.marked),
            (of_session, rules.watches_sessions),
        ];
        in_use
            .into_iter()
            .filter_map(|(meter, is_in_use)| if is_in_use { meter.as_ref() } else { None })
            .filter_map(|meter| Some((meter.position(), transcript::read(meter).ok()?)))
            .collect()
    }

    /// The note changes with nearly every hook, so it is not flushed to the disk as other notes are.
    pub fn update(self, latest: OwnMeters) {
        let meters = OwnMeters {
            of_mission: latest.of_mission.or(self.meters.of_mission.clone()),
            of_session: latest.of_session.or(self.meters.of_session.clone()),
        };
        if meters != self.meters
            && let Ok(json) = serde_json::to_vec(&meters)
            && files::create_folder(self.path.parent().unwrap_or(&self.path)).is_ok()
        {
            _ = std::fs::write(&self.path, json);
        }
    }
}
