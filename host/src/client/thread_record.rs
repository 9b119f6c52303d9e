//! What this machine remembers of a thread, in one small file. It spares most hooks the ledger, and lets them answer when the
//! ledger cannot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::domain::{
    Citation, Error, HookEvent, Meter, ProjectPath, Result, Said, Scope, ThreadId, TurnKey, Verdict,
};
use crate::os::files;
use crate::protocol::ThreadLimits;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadRecord {
    /// For a root thread, the scope of its session's mission. [`Scope::NONE`] stands for its project's.
    pub mission: Option<Scope>,
    /// Whether it has a name on the bus, so that its hooks look for mail.
    pub on_bus: bool,
    /// For a root thread, its last call to one of hcx's tools that a hook saw. It tells that tool that hooks are on.
    pub own_call: Option<OwnCall>,
    /// The memories that it has been shown since its last compaction.
    pub shown: Vec<Citation>,
    /// Its limits as the ledger last gave them. None if it has said nothing of this thread yet.
    pub limits: Option<ThreadLimits>,
    /// The number of the last brief that it was given.
    pub brief: u32,
    /// The last turn in which its host ran the hook before a model request.
    pub sees_requests_in: Option<String>,
    /// Whether it should wait for the person in that turn: one is present, or the settings say to hold regardless.
    pub waits_for_person: bool,
    /// Whether a call of its has been refused since it last went on to a model request. It may then be waiting for the person.
    pub was_refused: bool,
    pub said: Said,
    /// Whether the ledger has said that it may have to be halted, though no setting limits its session.
    pub may_be_stopped: bool,
    /// Its part in its session's latest turn.
    pub turn: Option<CurrentTurn>,
    /// For a root thread, the files that the person has undone (true) or redone since it last heard.
    pub undone: BTreeMap<ProjectPath, bool>,
    /// For a root thread, the checks that have sent it back.
    pub sent_back_by: BTreeSet<String>,
    /// Whether the hook that runs the checks has ever run for it.
    pub has_check_hook: bool,
    /// Whether its worktree allows no snapshots, so that none is tried again.
    pub lacks_history: bool,
    /// Where a team's server last said that it has got to in the transcript, so that a hook can read ahead.
    pub meter: Option<Meter>,
    /// The room under its limits that the server's last answer showed, and when that came.
    pub room: Option<(crate::domain::Limits, crate::domain::Timestamp)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnCall {
    pub turn: Option<String>,
    pub transcript: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurrentTurn {
    pub key: TurnKey,
    /// The host's id for the thread's own turn.
    pub id: Option<String>,
    /// Whether the ledger knows of it.
    pub is_announced: bool,
    /// Whether the history is ready for the thread's tools.
    pub has_joined: bool,
    /// Whether it has called any.
    pub has_tools: bool,
    /// Whether it has tried to stop, and called no tool since.
    pub is_over: bool,
    /// Whether a snapshot of it has failed, so that the history may lack its edits.
    pub is_unrecorded: bool,
    /// How often its checks have sent it back.
    pub sent_back: u8,
    pub verdict: Option<Verdict>,
}

impl CurrentTurn {
    pub fn new(key: TurnKey, id: Option<String>) -> Self {
        Self {
            key,
            id,
            is_announced: false,
            has_joined: false,
            has_tools: false,
            is_over: false,
            is_unrecorded: false,
            sent_back: 0,
            verdict: None,
        }
    }
}

impl ThreadRecord {
    pub fn read(home: &Home, thread: &ThreadId) -> Result<Self> {
        Self::read_file(&home.thread_record(thread))
    }

    pub fn read_file(path: &Path) -> Result<Self> {
        match File::open(path) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Self::from_markers(path))
            }
            opened => opened
                .and_then(|file| file.lock_shared().and_then(|()| Self::parse(&file, path)))
                .map_err(|cause| Error::storage(path, cause)),
        }
    }

    /// Changes the record under a lock, since a thread's hooks and tools can run at the same time.
    pub fn update<T>(
        home: &Home,
        thread: &ThreadId,
        change: impl FnOnce(&mut Self) -> T,
    ) -> Result<(Self, T)> {
        let path = home.thread_record(thread);
        let failed = |cause| Error::storage(&path, cause);
        let file = files::open_to_rewrite(&path)?;
        let before = file
            .lock()
            .and_then(|()| Self::parse(&file, &path))
            .map_err(failed)?;
        let mut after = before.clone();
        let outcome = change(&mut after);
        // Writing in place needs no room on the disk.
        files::rewrite(&file, &serde_json::to_vec(&after)?).map_err(failed)?;
        if after.mission.is_some() && after.mission != before.mission {
            // This folder is needed when the disk is full, and by then it could no longer be made.
            files::create_folder(&home.uncounted_calls())?;
            // Without this one field, hooks would stop governing the mission.
            file.sync_data().map_err(failed)?;
        }
        Ok((after, outcome))
    }

    /// A record that is damaged may have named a mission. Taking it to have one only costs a look at the ledger.
    fn parse(mut file: &File, path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(1 << 10);
        if file.read_to_end(&mut bytes)? == 0 {
            return Ok(Self::from_markers(path));
        }
        Ok(serde_json::from_slice(&bytes).unwrap_or(Self {
            mission: Some(Scope::NONE),
            ..Self::default()
        }))
    }

    /// A home of format 2 has a file for each of these two facts.
    fn from_markers(path: &Path) -> Self {
        let mission = files::read_if_present(&path.with_extension("mission"))
            .map_or(Some(Scope::NONE), |scope| scope.map(Scope));
        Self {
            mission,
            on_bus: path.with_extension("bus").exists(),
            ..Self::default()
        }
    }

    pub fn end_turn(&mut self) {
        if let Some(turn) = &mut self.turn {
            (turn.is_over, turn.has_joined) = (true, false);
        }
    }

    pub fn sees_requests(&self, event: &HookEvent) -> bool {
        event.turn.is_some() && self.sees_requests_in == event.turn
    }

    pub fn can_hold(&self, event: &HookEvent) -> bool {
        self.sees_requests(event) && self.waits_for_person
    }
}
