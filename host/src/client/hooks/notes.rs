//! What the hook keeps on the agent's machine, so that it can still answer when the ledger cannot.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::domain::{CallFingerprint, HookEvent, ThreadId};
use crate::os::{clock, files};
use crate::protocol::{ThreadLimits, UncountedCall};

/// At most this many uncounted calls, the oldest, are sent with one hook, which keeps its request
/// small.
const MAX_UNCOUNTED_SENT: usize = 2_000;

/// A small record in a file of its own, which is rewritten only when it changes.
pub struct Note<T> {
    path: PathBuf,
    stored: Option<T>,
    pub value: T,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Note<T> {
    pub fn read(path: PathBuf) -> Self {
        let stored: Option<T> = std::fs::read(&path)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self {
            value: stored.clone().unwrap_or_default(),
            stored,
            path,
        }
    }

    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// A note that cannot be written changes no verdict now, so the failure is only logged.
    pub fn save(&mut self) {
        if self.stored.as_ref() == Some(&self.value) {
            return;
        }
        match serde_json::to_vec(&self.value)
            .map_err(Into::into)
            .and_then(|json| files::store(&self.path, json))
        {
            Ok(()) => self.stored = Some(self.value.clone()),
            Err(error) => tracing::debug!("a note was not saved: {error}"),
        }
    }

    /// As `save`, but makes no file for a note that says nothing.
    pub fn save_if_any(&mut self) {
        if self.exists() || self.value != T::default() {
            self.save();
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadNotes {
    /// The thread's limits as the ledger last gave them. None if it has said nothing of this thread
    /// yet.
    pub limits: Option<ThreadLimits>,
    /// The number of the last brief that the thread was given.
    pub brief: u32,
    /// The last turn in which Codex ran the hook before a model request.
    pub sees_requests_in: Option<String>,
    /// Whether the thread should wait for the person in that turn: one is present, or the settings say to hold regardless.
    pub waits_for_person: bool,
    /// Whether a call of its has been refused since it last went on to a model request. It may then be waiting for the person.
    pub was_refused: bool,
    /// What the person was told is wrong with the settings, until they load again.
    pub told_of_settings: Option<String>,
    /// The kind of fault that the person was told of, until the ledger answers again.
    pub told_of_fault: Option<String>,
}

impl ThreadNotes {
    pub fn sees_requests(&self, event: &HookEvent) -> bool {
        event.turn.is_some() && self.sees_requests_in == event.turn
    }

    pub fn can_hold(&self, event: &HookEvent) -> bool {
        self.sees_requests(event) && self.waits_for_person
    }
}

/// A session's tool calls that ran and are not in the ledger yet.
///
/// Each is an empty file whose name says it all, since a full disk has room for a name but for no content.
pub struct Uncounted {
    files: Vec<(UncountedCall, PathBuf)>,
}

impl Uncounted {
    pub fn of_session(home: &Home, session: &ThreadId) -> Self {
        let entries = home
            .uncounted_calls()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| Some((parse_name(&entry.path(), session)?, entry.path())))
            .collect();
        files.sort_by_key(|(call, _)| call.serial);
        files.truncate(MAX_UNCOUNTED_SENT);
        Self { files }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn calls(&self) -> Vec<UncountedCall> {
        self.files.iter().map(|(call, _)| call.clone()).collect()
    }

    pub fn remove(&mut self, threads: &[ThreadId]) {
        self.files
            .extract_if(.., |(call, _)| threads.contains(&call.thread))
            .for_each(|(_, path)| _ = std::fs::remove_file(path));
    }

    /// Keeps the event's call aside, and returns whether that worked.
    pub fn add(home: &Home, event: &HookEvent) -> bool {
        let serial = clock::now_microseconds();
        let fingerprint = event.tool_call().and_then(|tool| tool.fingerprint);
        let fingerprint = fingerprint.map(|it| it.0.to_string()).unwrap_or_default();
        let name = format!("{}+{}+{serial}+{fingerprint}", event.session, event.thread);
        let folder = home.uncounted_calls();
        files::create_folder(&folder).is_ok() && File::create(folder.join(name)).is_ok()
    }
}

fn parse_name(file: &Path, session: &ThreadId) -> Option<UncountedCall> {
    let parts: Vec<_> = file.file_name()?.to_str()?.split('+').collect();
    let [of_session, thread, serial, fingerprint] = parts[..] else {
        return None;
    };
    let call = UncountedCall {
        thread: thread.parse().ok()?,
        serial: serial.parse().ok()?,
        fingerprint: fingerprint.parse().ok().map(CallFingerprint),
    };
    (of_session == session.local()).then_some(call)
}
