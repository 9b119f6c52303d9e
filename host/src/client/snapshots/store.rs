//! The numbered snapshots of one worktree, for one mission.
//!
//! Each snapshot that differs from the last gets the next number, and a file that lists its edits. The ledger asks for
//! those after the last that it has seen, so it learns of them in order even when several requests race. A revert is one
//! such snapshot, so the ledger hears of it even if the process that made it is killed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::git::{self, Git};
use super::manifest::{Entry, Kind, Manifest};
use super::objects::{self, MAX_KEPT_BYTES};
use super::repository::Repository;
use super::swap::Swap;
use super::walk::{self, Listing};
use super::{revert, scan, seed, suspects};
use crate::config::Home;
use crate::domain::{
    Change, ChangeSet, Code, Digest, Edit, Error, FileVersion, Interval, MissionId, ProjectPath,
    Result, Revert, Scope, Series,
};
use crate::os::files::{self, Stamp};
use crate::os::{lock, random};

const REVERT_TIME: Duration = Duration::from_secs(300);

/// A handle on a series. The process that runs the checks is given one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshots {
    folder: PathBuf,
    root: PathBuf,
    home: PathBuf,
    owner: (Scope, MissionId),
}

/// What is settled at the first snapshot.
#[derive(Serialize, Deserialize)]
struct State {
    origin: String,
    /// The user's object folder.
    borrowed: Option<PathBuf>,
}

/// What format 1 kept in the same file, in place of a manifest.
#[derive(Deserialize)]
struct StateOfFormat1 {
    latest: u32,
    tree: String,
    head: Option<String>,
}

/// A snapshot that has just been taken. No other can be until this is dropped.
pub struct Taken {
    pub origin: String,
    manifest: Manifest,
    listing: Listing,
    git: Git,
    _lock: File,
}

impl Taken {
    pub fn number(&self) -> u32 {
        self.manifest.latest
    }

    /// The numbers of the snapshots that reverts made.
    pub fn reverts(&self) -> &[u32] {
        &self.manifest.reverts
    }

    /// See [`scan::changed_since`].
    pub fn changed_since(&self, moment: i64) -> Vec<Edit> {
        scan::changed_since(&self.manifest, &self.listing, moment)
    }
}

/// The scope and the mission that a folder of snapshots belongs to.
pub fn owner_of(folder: &Path) -> Option<(Scope, MissionId)> {
    read(&folder.join("owner.json")).ok()?
}

/// The patch that a redacted or shortened diff was made from, if this machine made it.
pub fn true_patch(home: &Home, stored_as: Digest) -> Option<Vec<u8>> {
    let mut folders = home.snapshots().read_dir().ok()?.flatten();
    folders.find_map(|folder| fs::read(folder.path().join(format!("patches/{stored_as}"))).ok())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = files::read_if_present(path)?;
    text.map(|text| serde_json::from_str(&text).map_err(|cause| Error::storage(path, cause)))
        .transpose()
}

impl Snapshots {
    pub fn of(home: &Home, scope: &Scope, series: &Series) -> Self {
        let root = series.workplace.root.clone();
        let name = Digest::of(
            json!([scope, series.mission, series.key, root.to_string_lossy()]).to_string(),
        );
        Self {
            folder: home.snapshots().join(name.to_string()),
            root,
            home: home.root.clone(),
            owner: (scope.clone(), series.mission),
        }
    }

    pub fn exist(&self) -> bool {
        self.state_file().exists()
    }

    fn state_file(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    fn manifest_file(&self) -> PathBuf {
        self.folder.join("manifest")
    }

    fn interval_file(&self, number: u32) -> PathBuf {
        self.folder.join(format!("intervals/{number}.json"))
    }

    /// Exists while a revert is under way, and after one that was cut off.
    fn journal(&self) -> PathBuf {
        self.folder.join("revert.json")
    }

    /// Exists from when a revert that was cut off is rolled back until the next revert.
    fn rolled_back_journal(&self) -> PathBuf {
        self.folder.join("rolled-back.json")
    }

    pub fn interval(&self, number: u32) -> Result<Interval> {
        let file = self.interval_file(number);
        read(&file)?.ok_or_else(|| Error::storage(&file, "it is missing"))
    }

    pub fn keep_true_patch(&self, stored_as: Digest, patch: &[u8]) -> Result<()> {
        files::store(&self.folder.join(format!("patches/{stored_as}")), patch)
    }

    pub fn gone() -> Error {
        Code::NotFound.error(
            "The snapshots of that mission are not on this machine, or `hcx gc` has removed them.",
            "`hcx diff` still shows the change, which `git apply -R` can take out.",
        )
    }

    /// Git, on the private repository of a series that has begun.
    pub(super) fn open(&self, time: Duration) -> Result<Git> {
        let state = read::<State>(&self.state_file())?.ok_or_else(Self::gone)?;
        Ok(self.git(state.borrowed, time))
    }

    fn git(&self, borrowed: Option<PathBuf>, time: Duration) -> Git {
        Git {
            root: self.root.clone(),
            dir: self.folder.join("git"),
            borrowed,
            index: None,
            deadline: Instant::now() + time,
        }
    }

    /// Records the worktree as it is now.
    pub fn take(&self, time: Duration) -> Result<Taken> {
        let mut git = self.git(None, time);
        if std::env::home_dir()
            .and_then(|user| user.canonicalize().ok())
            .is_some_and(|user| user.starts_with(&self.root))
        {
            return Code::TooLarge.refuse(
                "It holds the home folder.",
                "Work in a project's own folder.",
            );
        }
        files::create_folder(&self.folder)?;
        let _lock =
            lock::acquire(&self.folder.join("lock"), time).map_err(|error| match error.code {
                Code::Busy => {
                    Code::Busy.error("Another snapshot is still being taken.", "Try again.")
                }
                _ => error,
            })?;
        let (last, users) = git::side_by_side(
            || Manifest::read(&self.manifest_file()),
            || Repository::read(&git, b""),
        );
        let (last, users) = (last?, users?.unwrap_or_else(Repository::none));
        let Some(state) = read::<State>(&self.state_file())? else {
            let (origin, manifest, listing) = self
                .take_first(&mut git, users)
                .inspect_err(|_| _ = fs::remove_dir_all(&git.dir))?;
            return Ok(Taken {
                origin,
                manifest,
                listing,
                git,
                _lock,
            });
        };
        git.borrowed = state.borrowed;
        let last = last.map_or_else(|| self.migrate(&git), Ok)?;
        self.recover(&git, &last)?;
        let listing = walk::list(&git, users, &last, &self.home)?;
        let manifest = self.take_next(&git, &last, &listing)?;
        Ok(Taken {
            origin: state.origin,
            manifest,
            listing,
            git,
            _lock,
        })
    }

    fn take_first(&self, git: &mut Git, users: Repository) -> Result<(String, Manifest, Listing)> {
        files::store(
            &self.folder.join("owner.json"),
            serde_json::to_vec(&self.owner)?,
        )?;
        seed::create_private_repository(git, &users)?;
        let listing = walk::list(git, users, &Manifest::default(), &self.home)?;
        let manifest = seed::first_manifest(git, &listing)?;
        manifest.write(&self.manifest_file())?;
        let state = State {
            origin: random::word()?,
            borrowed: git.borrowed.clone(),
        };
        files::store(&self.state_file(), serde_json::to_vec(&state)?)?;
        Ok((state.origin, manifest, listing))
    }

    fn migrate(&self, git: &Git) -> Result<Manifest> {
        let old: StateOfFormat1 = read(&self.state_file())?.ok_or_else(Self::gone)?;
        let users = Repository::read(git, b"")?.unwrap_or_else(Repository::none);
        let listing = walk::list(git, users, &Manifest::default(), &self.home)?;
        let taken_at = Stamp::at(&self.state_file()).unwrap_or_default().modified;
        let manifest = Manifest {
            latest: old.latest,
            head: old.head,
            ..seed::manifest_from_tree(git, &listing, &old.tree, taken_at)?
        };
        manifest.write(&self.manifest_file())?;
        Ok(manifest)
    }

    fn take_next(&self, git: &Git, last: &Manifest, listing: &Listing) -> Result<Manifest> {
        let (mut next, mut edits) = scan::compare(git, last, listing)?;
        suspects::drop_checkouts(git, last, &next, listing, &mut edits);
        if !edits.is_empty() {
            if git.borrowed.is_some() {
                objects::keep(
                    git,
                    edits.iter().filter_map(|edit| edit.before.as_ref()),
                    MAX_KEPT_BYTES,
                )?;
            }
            suspects::suspect_git(git, last.head.as_deref(), next.head.as_deref(), &mut edits);
            let during_check = self.checks_lock()?.try_lock().is_err();
            if during_check {
                suspects::suspect_check(listing, &mut edits);
            }
            next.latest += 1;
            self.store(&Interval {
                number: next.latest,
                during_check,
                edits,
                revert: None,
            })?;
        }
        if next.differs_from(last) {
            next.write(&self.manifest_file())?;
        }
        Ok(next)
    }

    fn store(&self, interval: &Interval) -> Result<()> {
        files::store(
            &self.interval_file(interval.number),
            serde_json::to_vec(interval)?,
        )
    }

    /// Takes the changes out of the worktree, all or none, and returns the files that this changed.
    pub fn revert(&self, changes: &ChangeSet, revert: Revert) -> Result<Vec<ProjectPath>> {
        if !self.exist() {
            return Err(Self::gone());
        }
        let Taken {
            git,
            mut manifest,
            _lock,
            ..
        } = self.take(REVERT_TIME)?;
        let plan = revert::plan(&git, &manifest, changes)?;
        if plan.is_empty() {
            return Ok(vec![]);
        }
        let mut swap = Swap::new(&manifest, &plan)?;
        let outcome = swap
            .run(&git, &manifest, &self.journal())
            .and_then(|()| self.record(&git, &mut manifest, &plan, revert));
        if outcome.is_ok() {
            swap.finish(&git)
        } else {
            swap.roll_back(&git)?
        }
        _ = fs::remove_file(self.journal());
        outcome.map(|()| plan.paths().cloned().collect())
    }

    fn record(
        &self,
        git: &Git,
        manifest: &mut Manifest,
        plan: &ChangeSet,
        revert: Revert,
    ) -> Result<()> {
        let mut edits = Vec::new();
        for (path, change) in plan.iter() {
            let name = path.to_bytes();
            match &change.after {
                // The stamp is newer than the manifest, so the next snapshot reads the file again.
                Some(version) => {
                    let stamp = Stamp {
                        mode: version.mode.bits(),
                        ..Stamp::at(&git.locate(&name)).unwrap_or_default()
                    };
                    let kind = Kind::File {
                        object: version.object.clone(),
                        is_private: change.is_private,
                    };
                    manifest.entries.insert(name, Entry { stamp, kind })
                }
                None => manifest.entries.remove(&name),
            };
            edits.push(Edit {
                path: path.clone(),
                before: change.before.clone(),
                after: change.after.clone(),
                suspect: None,
                is_private: change.is_private,
            });
        }
        manifest.latest += 1;
        manifest.reverts.push(manifest.latest);
        self.store(&Interval {
            number: manifest.latest,
            during_check: false,
            edits,
            revert: Some(revert),
        })?;
        manifest.write(&self.manifest_file())
    }

    /// See [`revert::is_missing_from`].
    pub fn find_missing(
        &self,
        changes: &[(Change, FileVersion)],
        time: Duration,
    ) -> Result<Vec<bool>> {
        let git = self.open(time)?;
        changes
            .iter()
            .map(|(change, now)| revert::is_missing_from(&git, change, now))
            .collect()
    }

    /// Clears up after a revert whose process was killed.
    fn recover(&self, git: &Git, manifest: &Manifest) -> Result<()> {
        let journal = self.journal();
        let Some(swap) = read::<Swap>(&journal)? else {
            return Ok(());
        };
        let cleared = if manifest.latest >= swap.number {
            swap.finish(git);
            fs::remove_file(&journal)
        } else {
            swap.roll_back(git)?;
            fs::rename(&journal, self.rolled_back_journal())
        };
        cleared.map_err(|cause| Error::storage(&journal, cause))
    }

    /// Whether a revert that was cut off has been rolled back since this was last asked.
    pub fn take_news_of_rollback(&self) -> bool {
        fs::remove_file(self.rolled_back_journal()).is_ok()
    }

    /// Each run of the checks holds this, shared, so that any snapshot can tell that one is under way.
    fn checks_lock(&self) -> Result<File> {
        files::open_to_append(&self.folder.join("checks.lock"))
    }

    /// Runs checks between two snapshots, so that what they leave behind can be told from an agent's work. Also returns
    /// the number of the first snapshot. The checks run even if that fails.
    pub fn around_checks<T>(&self, time: Duration, run: impl FnOnce() -> T) -> (T, Option<u32>) {
        let started_at = self.take(time).ok().map(|taken| taken.number());
        let _lock = self
            .checks_lock()
            .ok()
            .filter(|lock| started_at.is_some() && lock.lock_shared().is_ok());
        let outcome = run();
        _ = self.take(time);
        (outcome, started_at)
    }
}
