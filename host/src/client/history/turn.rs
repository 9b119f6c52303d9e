//! One turn, as the agent's machine knows it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::client::snapshots::Head;
use crate::client::thread_record::ThreadRecord;
use crate::config::Home;
use crate::domain::{
    Attribution, ChangeSet, Digest, HostId, ProcessId, Span, ThreadId, Timestamp, TurnKey,
};
use crate::hosts::{self, ToolRun};
use crate::os::liveness;

/// A file's time comes from a clock that lags by up to a tick of the kernel.
const CLOCK_LAG_MS: i64 = 4;
/// A call whose host was killed unseen may have run on for this long.
const UNSEEN_RUN_MS: i64 = 60_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub session: ThreadId,
    pub key: TurnKey,
    pub host: HostId,
    /// The host's process, if it could be found.
    pub process: Option<ProcessId>,
    pub is_in_mission: bool,
    /// Its threads, while it is open.
    pub members: Vec<Member>,
    /// How many files the worktree had.
    pub files: usize,
    /// The snapshot that it began on, and the last whose edits it has been given.
    pub began_at: u32,
    pub settled_to: u32,
    /// The worktree as each of those two found it.
    pub trees: (Digest, Digest),
    pub heads: (Head, Head),
    /// By the snapshot that found them. `Shared` marks one that was made while none of its tools ran, and so is the person's.
    pub edits: BTreeMap<u32, ChangeSet>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub thread: ThreadId,
    pub transcript: Option<PathBuf>,
    /// The transcript's length when the thread joined.
    pub offset: u64,
    /// None until it has called a tool.
    pub first_call_at: Option<Timestamp>,
}

impl Turn {
    pub fn is_host_alive(&self) -> Option<bool> {
        self.process.as_ref().and_then(liveness::is_alive)
    }

    /// No hook runs when a turn is interrupted, so the transcript must tell.
    pub fn has_ended(&self, home: &Home, member: &Member) -> bool {
        let record = ThreadRecord::read(home, &member.thread)
            .ok()
            .and_then(|record| record.turn);
        record.is_none_or(|it| it.is_over || member.thread == self.session && it.key != self.key)
            || member
                .transcript
                .as_ref()
                .is_some_and(|path| hosts::of(self.host).is_idle(path, member.offset))
    }

    pub fn is_over(&self, home: &Home) -> bool {
        let root = ThreadRecord::read(home, &self.session)
            .ok()
            .and_then(|record| record.turn);
        root.is_none_or(|it| it.key != self.key)
            || self
                .members
                .iter()
                .all(|member| self.has_ended(home, member))
    }

    pub fn tool_runs(&self) -> Vec<ToolRun> {
        let of = |member: &Member| match (member.first_call_at, &member.transcript) {
            (None, _) => vec![],
            (Some(at), None) => vec![at.into()],
            (Some(at), Some(path)) => hosts::of(self.host).tool_runs(path, member.offset, at),
        };
        self.members.iter().flat_map(of).collect()
    }

    /// Whether any of its edits may be an agent's.
    pub fn has_worked(&self) -> bool {
        self.edits
            .values()
            .flat_map(ChangeSet::iter)
            .any(|(_, change)| change.attribution != Attribution::Shared)
    }

    /// The command that takes HEAD back to where the turn found it, and touches no file. None unless the turn moved it to `now`.
    pub fn way_back_from(&self, now: &Head) -> Option<String> {
        let (before, after) = &self.heads;
        let commit = before
            .commit
            .as_ref()
            .filter(|_| before != after && after == now)?
            .get(..12)?;
        Some(match &before.branch {
            _ if before.branch == after.branch => format!("git reset {commit}"),
            Some(branch) => format!(
                "git symbolic-ref HEAD {} && git reset {commit}",
                shlex::try_quote(branch).ok()?
            ),
            None => format!("git update-ref --no-deref HEAD {commit} && git reset"),
        })
    }
}

/// How sure it is that one of `runs` made an edit. `is_unseen` tells that their host was killed, at a time that nobody saw.
pub fn claim(runs: &[ToolRun], edit: Span, is_unseen: bool) -> Attribution {
    let covers = |run: &ToolRun, otherwise_until: i64| {
        let to = run
            .to
            .map_or(Timestamp(otherwise_until), |to| Timestamp(to.0 + 1));
        Span {
            from: Timestamp(run.from.0 - CLOCK_LAG_MS),
            to,
        }
        .overlaps(edit)
    };
    let is_sure = |run: &ToolRun| {
        !run.is_background
            && covers(
                run,
                if is_unseen {
                    run.from.0 + UNSEEN_RUN_MS
                } else {
                    i64::MAX
                },
            )
    };
    if runs.iter().any(is_sure) {
        Attribution::Own
    } else if runs.iter().any(|run| covers(run, i64::MAX)) {
        Attribution::Uncertain
    } else {
        Attribution::Shared
    }
}
