//! Keeps the count of tool calls that ran while the ledger could not be written.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::config::Home;
use crate::domain::{CallFingerprint, HookEvent, ThreadId};
use crate::os::{clock, files};
use crate::protocol::UncountedCall;

/// At most this many uncounted calls, the oldest, are sent with one hook, which keeps its request
/// small.
const MAX_UNCOUNTED_SENT: usize = 2_000;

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
