//! Opens and closes turns, and gives them the edits that the snapshots find. All of it happens under the store's lock.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::turn::{self, Member, Turn};
use crate::client::snapshots::{Author, Locked, Purpose, Snapshots, Taken};
use crate::client::thread_record::ThreadRecord;
use crate::config::Home;
use crate::domain::{Attribution, HostId, ProcessId, Result, Suspect, ThreadId, TurnKey};
use crate::os::files::{self, read_all_json, read_json};

/// In a worktree of up to this many files a snapshot is not noticed, so the first tool call takes another. The person's edits
/// while the model thought are then surely kept apart from the tool's.
const SMALL_WORKTREE: usize = 3_000;

pub struct History {
    pub home: Home,
    pub store: Snapshots,
    /// Whether this process has been watching, and so knows when a host was killed.
    pub(super) is_watcher: bool,
}

/// A snapshot, and the turns that it has changed or closed, each with whether it is over.
pub struct Refreshed {
    pub taken: Taken,
    pub turns: Vec<(Turn, bool)>,
}

impl History {
    pub fn of(home: &Home, root: &Path) -> Self {
        Self {
            home: home.clone(),
            store: Snapshots::of(home, root),
            is_watcher: false,
        }
    }

    pub(super) fn open_file(&self, key: TurnKey) -> PathBuf {
        self.store.folder.join(format!("open/{key}.json"))
    }

    fn folder_of(&self, session: &ThreadId) -> PathBuf {
        self.store.folder.join("turns").join(session.local())
    }

    pub(super) fn closed_file(&self, session: &ThreadId, key: TurnKey) -> PathBuf {
        self.folder_of(session).join(format!("{key}.json"))
    }

    pub fn open_turns(&self) -> Result<Vec<Turn>> {
        Ok(read_all_json(&self.store.folder.join("open"))?
            .into_iter()
            .map(|(_, turn)| turn)
            .collect())
    }

    /// The turns of one session, or of all, oldest first. A closed turn that edited nothing is not kept.
    pub fn turns(&self, session: Option<&ThreadId>) -> Result<Vec<Turn>> {
        let mut turns = self.open_turns()?;
        turns.retain(|turn| session.is_none_or(|it| it.local() == turn.session.local()));
        let all = || files::entries(&self.store.folder.join("turns")).collect();
        for folder in session.map_or_else(all, |session| vec![self.folder_of(session)]) {
            turns.extend(read_all_json(&folder)?.into_iter().map(|(_, turn)| turn));
        }
        // A turn that was opened again has both files, and the open one comes first.
        turns.sort_by_key(|turn| turn.key);
        turns.dedup_by_key(|turn| turn.key);
        Ok(turns)
    }

    pub fn turn(&self, session: &ThreadId, key: TurnKey) -> Result<Option<Turn>> {
        read_json(&self.open_file(key))?.map_or_else(
            || read_json(&self.closed_file(session, key)),
            |turn| Ok(Some(turn)),
        )
    }

    fn save_open(&self, turn: &Turn) -> Result<()> {
        files::store(&self.open_file(turn.key), serde_json::to_vec(turn)?)
    }

    /// Adds a thread to a turn, and opens the turn if need be. Returns the snapshot, if that took one.
    pub fn join(
        &self,
        opening: Opening,
        member: Member,
        time: Duration,
    ) -> Result<Option<Refreshed>> {
        let mut locked = self.store.lock(time)?;
        let mut refreshed = None;
        let mut turn = match read_json::<Turn>(&self.open_file(opening.key))? {
            Some(turn) => {
                let is_first_call = member.first_call_at.is_some()
                    && turn.members.iter().all(|it| it.first_call_at.is_none());
                if is_first_call && turn.edits.is_empty() && turn.files <= SMALL_WORKTREE {
                    Turn {
                        members: turn.members,
                        ..opening.on(&locked.take(Purpose::Turn)?)
                    }
                } else {
                    turn
                }
            }
            None => {
                // The session's last turn may be open still. Its children run on into this one.
                let mut members: Vec<Member> = Vec::new();
                let mut is_alone = !self.store.has_mission_under_way()?;
                for other in self.open_turns()? {
                    is_alone &= other.is_over(&self.home) || other.is_host_alive() == Some(false);
                    let runs_on = |it: &&Member| {
                        other.session == opening.session
                            && it.thread != other.session
                            && !other.has_ended(&self.home, it)
                    };
                    members.extend(other.members.iter().filter(runs_on).cloned());
                }
                let earlier = read_json::<Turn>(&self.closed_file(&opening.session, opening.key))?;
                let purpose = if is_alone && earlier.is_none() {
                    Purpose::Start
                } else {
                    Purpose::Turn
                };
                let Refreshed { taken, .. } =
                    refreshed.insert(self.refresh_locked(&mut locked, purpose)?);
                Turn {
                    members,
                    settled_to: taken.number(),
                    ..earlier.unwrap_or_else(|| opening.on(taken))
                }
            }
        };
        match turn
            .members
            .iter_mut()
            .find(|it| it.thread == member.thread)
        {
            Some(known) if known.first_call_at.is_none() => *known = member,
            Some(_) => {}
            None => turn.members.push(member),
        }
        self.save_open(&turn).map(|()| refreshed)
    }

    /// Takes a snapshot, brings the open turns up to it, and closes those that are over.
    pub fn refresh(&self, time: Duration) -> Result<Refreshed> {
        self.refresh_locked(&mut self.store.lock(time)?, Purpose::Turn)
    }

    /// The same, unless another process has closed this turn meanwhile.
    pub fn refresh_if_open(&self, key: TurnKey, time: Duration) -> Result<Option<Refreshed>> {
        let mut locked = self.store.lock(time)?;
        self.open_file(key)
            .exists()
            .then(|| self.refresh_locked(&mut locked, Purpose::Turn))
            .transpose()
    }

    pub(super) fn refresh_locked(
        &self,
        locked: &mut Locked,
        purpose: Purpose,
    ) -> Result<Refreshed> {
        let mut turns = self.open_turns()?;
        // This is asked first, so that the snapshot is surely from after a turn's end.
        let are_over: Vec<_> = turns
            .iter()
            .map(|turn| turn.is_over(&self.home) || turn.is_host_alive() == Some(false))
            .collect();
        let taken = locked.take(purpose)?;
        let counts: Vec<_> = turns.iter().map(|turn| turn.edits.len()).collect();
        for turn in &mut turns {
            turn.is_in_mission |= ThreadRecord::read(&self.home, &turn.session)?
                .mission
                .is_some();
        }
        self.settle(&mut turns, &taken)?;
        let mut changed = Vec::new();
        for ((mut turn, is_over), count) in turns.into_iter().zip(are_over).zip(counts) {
            if is_over {
                self.close(&mut turn)?;
            } else {
                self.save_open(&turn)?;
            }
            if is_over || turn.edits.len() > count {
                changed.push((turn, is_over));
            }
        }
        Ok(Refreshed {
            taken,
            turns: changed,
        })
    }

    fn close(&self, turn: &mut Turn) -> Result<()> {
        turn.members.clear();
        if !turn.edits.is_empty() {
            files::store(
                &self.closed_file(&turn.session, turn.key),
                serde_json::to_vec(turn)?,
            )?;
        }
        _ = fs::remove_file(self.open_file(turn.key));
        Ok(())
    }

    fn settle(&self, turns: &mut [Turn], taken: &Taken) -> Result<()> {
        let first = turns
            .iter()
            .map(|turn| turn.settled_to)
            .min()
            .unwrap_or(taken.number())
            + 1;
        let runs: Vec<_> = turns
            .iter()
            .map(|turn| {
                if first > taken.number() {
                    vec![]
                } else {
                    turn.tool_runs()
                }
            })
            .collect();
        let are_unseen: Vec<_> = turns
            .iter()
            .map(|turn| !self.is_watcher && turn.is_host_alive() == Some(false))
            .collect();
        for number in first..=taken.number() {
            let record = self.store.record(number)?;
            for edit in record
                .all_edits()
                .filter(|edit| edit.suspect != Some(Suspect::Check))
            {
                let claims =
                    turns
                        .iter()
                        .zip(&runs)
                        .zip(&are_unseen)
                        .map(|((turn, runs), &is_unseen)| match &record.author {
                            _ if number <= turn.settled_to || runs.is_empty() => None,
                            Some(Author::Mission(_)) => {
                                turn.is_in_mission.then_some(Attribution::Own)
                            }
                            Some(Author::Undo(_) | Author::Redo { .. }) => None,
                            None => record
                                .times
                                .get(&edit.path)
                                .map(|&time| turn::claim(runs, time, is_unseen)),
                        });
                let claims: Vec<_> = claims.collect();
                let sure = claims
                    .iter()
                    .filter(|&&claim| claim == Some(Attribution::Own))
                    .count();
                let is_claimed = claims
                    .iter()
                    .flatten()
                    .any(|&claim| claim != Attribution::Shared);
                for (turn, claim) in turns.iter_mut().zip(claims) {
                    let attribution = match claim {
                        Some(Attribution::Own) if sure > 1 => Attribution::Uncertain,
                        // It is another session's.
                        Some(Attribution::Shared) if is_claimed => continue,
                        Some(Attribution::Uncertain) if sure > 0 => continue,
                        Some(claim) => claim,
                        None => continue,
                    };
                    turn.edits
                        .entry(number)
                        .or_default()
                        .add(edit.path.clone(), edit.as_change(attribution));
                }
            }
        }
        for turn in turns {
            (turn.settled_to, turn.trees.1, turn.heads.1) =
                (taken.number(), taken.tree(), taken.head());
        }
        Ok(())
    }
}

/// What a hook knows of a turn that may not be open yet.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Opening {
    pub session: ThreadId,
    pub key: TurnKey,
    pub host: HostId,
    pub process: Option<ProcessId>,
}

impl Opening {
    fn on(&self, taken: &Taken) -> Turn {
        Turn {
            session: self.session.clone(),
            key: self.key,
            host: self.host,
            process: self.process.clone(),
            is_in_mission: false,
            members: vec![],
            files: taken.size(),
            began_at: taken.number(),
            settled_to: taken.number(),
            trees: (taken.tree(), taken.tree()),
            heads: (taken.head(), taken.head()),
            edits: Default::default(),
        }
    }
}
