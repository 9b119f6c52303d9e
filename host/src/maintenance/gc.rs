//! Clears away what is old and that nothing refers to. Missions, events and memories are never touched.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{TIMEOUT, open_existing};
use crate::client::Client;
use crate::client::history::History;
use crate::client::machine::Machine;
use crate::client::snapshots::Lease;
use crate::client::thread_record::ThreadRecord;
use crate::config::{Environment, HistorySettings, Home, Settings};
use crate::domain::{AgentId, Approval, Digest, Error, MissionId, Result, Scope, Timestamp};
use crate::features::missions::control::{InUse, MissionIds};
use crate::os::clock;
use crate::os::files::{
    entries, {self},
};
use crate::store::{Ledger, Tx};

const DAY_MS: i64 = 86_400_000;
const UNKNOWN_MISSION_DAYS: i64 = 90;
/// How many tests a check runs, and the usage of a session with no transcript, are remembered for this much longer than anything else.
const VERDICT_DAYS: i64 = 365;

#[derive(Default, Serialize)]
pub struct Collected {
    pub artifacts: u64,
    pub logs: u64,
    pub markers: u64,
    pub receipts: u64,
    pub prompts: u64,
    pub decisions: u64,
    pub messages: u64,
    /// One for each turn, and for each worktree of a mission.
    pub snapshots: u64,
    /// The total size of the files that were removed.
    pub bytes: u64,
}

struct Sweep {
    before: Timestamp,
    dry_run: bool,
    bytes: u64,
}

pub fn collect_garbage(environment: &Environment, days: u16, dry_run: bool) -> Result<Collected> {
    let now = clock::now();
    let mut sweep = Sweep {
        before: Timestamp(now.0 - i64::from(days) * DAY_MS),
        dry_run,
        bytes: 0,
    };
    if environment.database.is_some() {
        return collect_in_database(&open_existing(environment)?, now, &sweep);
    }
    let home = &environment.home;
    let mut collected = Collected::default();

    if home.ledger.exists() {
        let ledger = Ledger::in_home(home, TIMEOUT)?;
        let old = entries(&home.artifacts).flat_map(|folder| sweep.old_in(&folder));
        let mut files: Vec<_> = old
            .filter_map(|file| Some((digest_of(&file)?, file)))
            .collect();
        let mut forget = |tx: &Tx| -> Result<_> {
            // Rows go first, since a message may be all that still names an artifact.
            let collected = drop_old_rows(tx, now, sweep.before)?;
            let mentioned = if files.is_empty() {
                Default::default()
            } else {
                tx.mentioned_digests()?
            };
            files.retain(|(digest, file)| sweep.is_old(file) && !mentioned.contains(digest));
            // A file that is older than this ledger, and has no row in it, belongs to a ledger that
            // was moved aside. It is kept.
            let began = tx.first_event_at()?.unwrap_or(now);
            files.retain(|(digest, file)| {
                !is_before(file, began) || tx.has_artifact(*digest) == Ok(true)
            });
            files
                .iter()
                .try_for_each(|(digest, _)| tx.drop_artifact(*digest))?;
            Ok(collected)
        };
        collected =
            ledger.write_across(|tx| tx.attempt(|| forget(tx), |it| it.is_ok() && !dry_run)?)?;
        // The rows go first, so that a crash leaves a file too many and never one too few.
        collected.artifacts = ledger.write_across(|tx| {
            files.retain(|(digest, _)| dry_run || tx.has_artifact(*digest) == Ok(false));
            sweep.remove(files.into_iter().map(|(_, file)| file).collect())
        })?;
    }
    let mut drafts = sweep.old_in(&home.artifacts);
    drafts.retain(|file| {
        file.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
    });
    collected.artifacts += sweep.remove(drafts)?;
    let missions = Missions::of(environment)?;
    (collected.logs, collected.markers) = sweep.scratch_files(home, &missions)?;
    collected.snapshots = sweep.snapshots(home, &missions)?;
    Ok(Collected {
        bytes: sweep.bytes,
        ..collected
    })
}

/// Once a day, clears away the snapshots and scratch files that the settings no longer keep. No record of a ledger is touched.
pub fn prune_if_due(environment: &Environment, limits: HistorySettings) -> Result<()> {
    let (home, now) = (&environment.home, clock::now());
    if home.pruned().exists() && !is_before(&home.pruned(), Timestamp(now.0 - DAY_MS)) {
        return Ok(());
    }
    files::store(&home.pruned(), "")?;
    let missions = Missions::of(environment)?;
    let mut age = i64::from(limits.keep_days) * DAY_MS;
    let mut sweep = Sweep {
        before: Timestamp(now.0 - age),
        dry_run: false,
        bytes: 0,
    };
    sweep.scratch_files(home, &missions)?;
    // The last hour is kept whatever it takes.
    while age >= DAY_MS / 24 {
        sweep.before = Timestamp(now.0 - age);
        sweep.snapshots(home, &missions)?;
        if size_of(&home.snapshots()) <= u64::from(limits.max_mb) * 1_000_000 {
            break;
        }
        age /= 2;
    }
    Ok(())
}

/// The ledger that knows this machine's missions. Whatever it does not know to have ended is kept.
enum Missions {
    Here(Ledger),
    OnServer(Box<Client>),
    Unknown,
}

impl Missions {
    fn of(environment: &Environment) -> Result<Self> {
        Ok(match Settings::server(environment) {
            Ok(Some(_)) => Self::OnServer(
                Client::with_last_good_settings(environment.clone(), &environment.home.root)?
                    .0
                    .into(),
            ),
            Ok(None) if environment.home.ledger.exists() => {
                Self::Here(Ledger::in_home(&environment.home, TIMEOUT)?)
            }
            _ => Self::Unknown,
        })
    }

    fn in_use(&self, scope: &Scope, since: Timestamp) -> Option<MissionIds> {
        match self {
            Self::Here(ledger) => ledger.read(scope, |tx| InUse { since }.find(tx)).ok(),
            Self::OnServer(client) => {
                let Machine {
                    environment,
                    project,
                    settings,
                    ..
                } = &*client.machine;
                let client = Client::of(
                    environment.clone(),
                    project.clone(),
                    settings.clone(),
                    scope.clone(),
                )
                .ok()?;
                Some(
                    client
                        .ask(AgentId::Operator.into(), &InUse { since })
                        .ok()?
                        .0,
                )
            }
            Self::Unknown => None,
        }
    }

    fn ended_before(&self, scope: &Scope, id: MissionId, time: Timestamp) -> bool {
        self.in_use(scope, time)
            .is_some_and(|ids| ids.ended.contains(&id))
    }

    /// A mission that the ledger does not know at all may be that of another ledger, or have been refused as it was opened.
    fn needs(&self, lease: &Lease, since: Timestamp) -> bool {
        let is_recent = clock::now().0 - lease.renewed_at.0 < UNKNOWN_MISSION_DAYS * DAY_MS;
        self.in_use(&lease.scope, since).is_none_or(|ids| {
            ids.in_use.contains(&lease.mission) || is_recent && !ids.ended.contains(&lease.mission)
        })
    }

    fn are_all_ended(&self, scope: &Scope) -> bool {
        self.in_use(scope, Timestamp(i64::MAX))
            .is_some_and(|ids| ids.in_use.is_empty())
    }
}

fn drop_old_rows(tx: &Tx, now: Timestamp, before: Timestamp) -> Result<Collected> {
    tx.drop_limit_records(before)?;
    tx.drop_approvals(Approval::oldest_kept(before))?;
    Ok(Collected {
        messages: tx.drop_messages(before)?,
        decisions: tx.drop_decisions(before)?,
        receipts: tx.drop_receipts(before)?,
        prompts: tx.drop_expired_sources(now)?,
        ..Collected::default()
    })
}

/// A database holds its artifacts too. The files in this home are another ledger's or a client's, and are left alone.
fn collect_in_database(ledger: &Ledger, now: Timestamp, sweep: &Sweep) -> Result<Collected> {
    let forget = |tx: &Tx| -> Result<_> {
        let collected = drop_old_rows(tx, now, sweep.before)?;
        let dropped = tx.drop_old_contents(sweep.before)?;
        Ok(Collected {
            artifacts: dropped.len() as u64,
            bytes: dropped.iter().map(|it| it.size).sum(),
            ..collected
        })
    };
    ledger.write_across(|tx| tx.attempt(|| forget(tx), |it| it.is_ok() && !sweep.dry_run)?)
}

fn size_of(path: &Path) -> u64 {
    let walk = ignore::WalkBuilder::new(path)
        .standard_filters(false)
        .build();
    let files = walk
        .flatten()
        .filter_map(|it| it.path().symlink_metadata().ok());
    files.filter(|it| it.is_file()).map(|it| it.len()).sum()
}

/// The digest of an artifact's file. None for a file that is not where the store would have put it.
fn digest_of(file: &Path) -> Option<Digest> {
    let name = file.file_name()?.to_str()?;
    let folder = file.parent()?.file_name()?;
    if folder == name.get(..2)? {
        name.parse().ok()
    } else {
        None
    }
}

fn is_before(path: &Path, time: Timestamp) -> bool {
    path.symlink_metadata()
        .is_ok_and(|file| files::modified_at(&file).0.saturating_mul(1000) < time.0)
}

impl Sweep {
    fn is_old(&self, path: &Path) -> bool {
        is_before(path, self.before)
    }

    fn old_in(&self, folder: &Path) -> Vec<PathBuf> {
        entries(folder).filter(|path| self.is_old(path)).collect()
    }

    /// Returns how many logs and how many markers it removed.
    fn scratch_files(&mut self, home: &Home, missions: &Missions) -> Result<(u64, u64)> {
        let mut logs = [
            self.old_in(&home.workers()),
            self.old_in(&home.check_runs()),
        ]
        .concat();
        logs.retain(|file| file.extension().is_none_or(|kind| kind != "lock"));
        let mut markers = self.old_in(&home.sessions());
        // A session's record is kept while its scope has an open mission, or its hooks would stop governing it.
        markers.retain(|file| {
            let scope = ThreadRecord::read_file(&file.with_extension("json"))
                .ok()
                .and_then(|record| record.mission);
            scope.is_none_or(|scope| missions.are_all_ended(&scope))
        });
        let long_ago = Timestamp(self.before.0 - VERDICT_DAYS * DAY_MS);
        markers.extend(
            entries(&home.verdicts())
                .chain(entries(&home.stand_in_transcripts()))
                .filter(|file| is_before(file, long_ago)),
        );
        markers.extend(
            [home.mail_signals(), home.uncounted_calls()]
                .iter()
                .flat_map(|folder| self.old_in(folder)),
        );
        Ok((self.remove(logs)?, self.remove(markers)?))
    }

    fn snapshots(&mut self, home: &Home, missions: &Missions) -> Result<u64> {
        let mut count = 0;
        for folder in entries(&home.snapshots()) {
            let history = History::in_folder(home, folder.clone());
            if let Some((scope, id)) = history.store.owner() {
                if self.is_old(&folder) && missions.ended_before(&scope, id, self.before) {
                    count += self.remove(vec![folder])?;
                }
            } else {
                let size = size_of(&folder);
                count += history.prune(
                    self.before,
                    |lease| missions.needs(lease, self.before),
                    self.dry_run,
                )?;
                self.bytes += size.saturating_sub(size_of(&folder));
            }
        }
        Ok(count)
    }

    fn remove(&mut self, paths: Vec<PathBuf>) -> Result<u64> {
        for path in &paths {
            self.bytes += size_of(path);
            if !self.dry_run {
                let removed = if path.is_dir() {
                    fs::remove_dir_all(path)
                } else {
                    fs::remove_file(path)
                };
                removed.map_err(|cause| Error::storage(path, cause))?;
            }
        }
        Ok(paths.len() as u64)
    }
}
