//! The numbered snapshots of one worktree. Sessions and missions share them: a turn, an attempt and a mission are each a range.
//!
//! Each snapshot that differs from the last gets the next number, and a [`Record`] that lists its edits. A reader asks for
//! those after the last that it has seen, so it learns of them in order even when several race. A revert is one such
//! snapshot, so it is heard of even if the process that made it is killed.

use std::fs::{self, File};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::entries::Kind;
use super::git::{self, Git};
use super::manifest::{Head, Manifest};
use super::objects::{self, MAX_KEPT_BYTES};
use super::record::{self, Record};
use super::repository::Repository;
use super::swap::Swap;
use super::walk::{self, Listing};
use super::{ignored, scan, seed, suspects};
use crate::config::Home;
use crate::domain::{Code, Digest, Edit, Error, Interval, Result, Timestamp};
use crate::hosts;
use crate::os::files::{self, Stamp, read_json};
use crate::os::{clock, lock, random};

/// How many files may appear between two snapshots of a mission, whose ledger is sent each edit.
const MAX_NEW_FILES: usize = 10_000;

/// A handle on the store. The process that runs the checks is given one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshots {
    pub folder: PathBuf,
    pub root: PathBuf,
    home: PathBuf,
}

/// Why a snapshot is taken.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// Work begins, and none other is under way. What git has come to ignore is forgotten now. At any other time it stays in
    /// view, so that editing `.gitignore` hides no change.
    Start,
    Turn,
    Mission,
}

/// What is settled at the first snapshot.
#[derive(Serialize, Deserialize)]
struct State {
    origin: String,
    /// The user's object folder.
    borrowed: Option<PathBuf>,
}

/// What a mission's own store kept in the same file, in place of a manifest.
#[derive(Deserialize)]
struct StateOfFormat1 {
    latest: u32,
    tree: String,
    head: Option<String>,
}

/// The store, while no other process can add to it.
pub struct Locked<'a> {
    pub store: &'a Snapshots,
    pub(super) git: Git,
    _lock: File,
}

/// A snapshot that has just been taken.
pub struct Taken {
    pub origin: String,
    pub(super) manifest: Manifest,
    pub(super) listing: Listing,
}

impl Drop for Taken {
    fn drop(&mut self) {
        free_later((
            take(&mut self.manifest),
            take(&mut self.listing.found),
            take(&mut self.listing.repositories),
        ));
    }
}

/// Freeing a large worktree's names takes a tenth of a snapshot's time, and nobody need wait for it.
fn free_later(value: impl Send + 'static) {
    rayon::spawn(|| drop(value));
}

impl Taken {
    pub fn number(&self) -> u32 {
        self.manifest.latest
    }

    /// The same for any two snapshots of this store that hold the same files.
    pub fn tree(&self) -> Digest {
        self.manifest.tree
    }

    pub fn head(&self) -> Head {
        self.manifest.head.clone()
    }

    /// How many files and folders were listed.
    pub fn size(&self) -> usize {
        self.listing.found.len()
    }

    /// The numbers of the snapshots that reverts made.
    pub fn reverts(&self) -> &[u32] {
        &self.manifest.reverts
    }

    /// Whether the user keeps this path, or a folder around it, from agents.
    pub(super) fn denies(&self, path: &crate::domain::ProjectPath) -> bool {
        let (name, denied) = (path.to_bytes(), &self.listing.denied);
        denied.ignore(&name, true)
            || super::names::folders_above(&name).any(|folder| denied.ignore(folder, true))
    }

    /// See [`scan::changed_since`].
    pub fn changed_since(&self, moment: i64) -> Vec<Edit> {
        scan::changed_since(&self.manifest, &self.listing, moment)
    }
}

impl Snapshots {
    pub fn of(home: &Home, root: &Path) -> Self {
        let name = Digest::of(root.as_os_str().as_encoded_bytes());
        Self::at(home, home.snapshots().join(name.to_string()), root)
    }

    pub fn at(home: &Home, folder: PathBuf, root: &Path) -> Self {
        Self {
            folder,
            root: root.into(),
            home: home.root.clone(),
        }
    }

    pub fn exist(&self) -> bool {
        self.state_file().exists()
    }

    fn state_file(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    pub(super) fn manifest_file(&self) -> PathBuf {
        self.folder.join("manifest")
    }

    pub(super) fn records(&self) -> PathBuf {
        self.folder.join("intervals")
    }

    /// Exists while a revert is under way, and after one that was cut off.
    pub(super) fn journal(&self) -> PathBuf {
        self.folder.join("revert.json")
    }

    /// Exists from when a revert that was cut off is rolled back until the next revert.
    fn rolled_back_journal(&self) -> PathBuf {
        self.folder.join("rolled-back.json")
    }

    pub fn record(&self, number: u32) -> Result<Record> {
        let file = self.records().join(format!("{number}.json"));
        read_json(&file)?.ok_or_else(|| Error::storage(&file, "it is missing"))
    }

    pub(super) fn add(&self, record: &Record) -> Result<()> {
        let file = self
            .records()
            .join(format!("{}.json", record.interval.number));
        files::store(&file, serde_json::to_vec(record)?)
    }

    /// The numbers of the snapshots that reverts made, without taking a snapshot.
    pub fn reverts(&self) -> Result<Vec<u32>> {
        Ok(Manifest::read(&self.manifest_file())?
            .unwrap_or_default()
            .reverts)
    }

    pub fn gone() -> Error {
        Code::NotFound.error(
            "Those snapshots are not on this machine, or have been pruned.",
            "For a task, `hcx diff` still shows the change, which `git apply -R` can take out.",
        )
    }

    /// Git, on the private repository of a store that has begun.
    pub(super) fn open(&self, time: Duration) -> Result<Git> {
        let state = read_json::<State>(&self.state_file())?.ok_or_else(Self::gone)?;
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

    fn require_a_project(&self) -> Result<()> {
        let user = std::env::home_dir().and_then(|user| user.canonicalize().ok());
        if user.is_some_and(|user| user.starts_with(&self.root)) {
            return Code::TooLarge.refuse(
                "It holds the home folder.",
                "Work in a project's own folder.",
            );
        }
        Ok(())
    }

    /// `time` is for the wait, and for all that is then done.
    pub fn lock(&self, time: Duration) -> Result<Locked<'_>> {
        let mut git = self.git(None, time);
        self.require_a_project()?;
        files::create_folder(&self.folder)?;
        let _lock =
            lock::acquire(&self.folder.join("lock"), time).map_err(|error| match error.code {
                Code::Busy => {
                    Code::Busy.error("Another snapshot is still being taken.", "Try again.")
                }
                _ => error,
            })?;
        git.borrowed = read_json::<State>(&self.state_file())?.and_then(|state| state.borrowed);
        Ok(Locked {
            store: self,
            git,
            _lock,
        })
    }

    fn list(&self, git: &Git, users: Repository, known: &Manifest) -> Result<Listing> {
        walk::list(
            git,
            users,
            known,
            &self.home,
            &hosts::denied_paths(&self.root),
        )
    }

    /// For a worktree that keeps no history: what its files' times say has changed since `moment`, and a digest that changes
    /// whenever a file is written. It reads no file, and stores nothing.
    pub fn glance(&self, moment: Timestamp, time: Duration) -> Result<(Vec<Edit>, Digest)> {
        self.require_a_project()?;
        let git = self.git(None, time);
        let users = Repository::read(&git, b"")?.unwrap_or_else(Repository::none);
        let listing = self.list(&git, users, &Manifest::default())?;
        let manifest = scan::describe(&git, &listing, |_| Ok(scan::Step::unread()))?;
        let files: Vec<_> = manifest
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_file())
            .collect();
        let digest = Digest::of(postcard::to_stdvec(&files).unwrap_or_default());
        Ok((
            scan::changed_since(&manifest, &listing, moment.0.saturating_mul(1_000_000)),
            digest,
        ))
    }

    /// Whether a revert that was cut off has been rolled back since this was last asked.
    pub fn take_news_of_rollback(&self) -> bool {
        fs::remove_file(self.rolled_back_journal()).is_ok()
    }

    /// Each run of the checks holds this, shared, so that any snapshot can tell that one is under way.
    fn checks_lock(&self) -> Result<File> {
        files::open_to_append(&self.folder.join("checks.lock"))
    }

    /// Until the file is dropped, new untracked files are taken for what a check leaves behind.
    pub fn announce_checks(&self) -> Option<File> {
        self.checks_lock()
            .ok()
            .filter(|lock| lock.lock_shared().is_ok())
    }
}

impl Locked<'_> {
    /// Records the worktree as it is now.
    pub fn take(&mut self, purpose: Purpose) -> Result<Taken> {
        let store = self.store;
        let (last, users) = git::side_by_side(
            || Manifest::read(&store.manifest_file()),
            || Repository::read(&self.git, b""),
        );
        let (last, users) = (last?, users?.unwrap_or_else(Repository::none));
        let Some(State { origin, .. }) = read_json(&store.state_file())? else {
            let first = seed::create_private_repository(&mut self.git, &users).and_then(|()| {
                self.begin(
                    store.list(&self.git, users, &Manifest::default())?,
                    Manifest::default(),
                )
            });
            return first.inspect_err(|_| _ = fs::remove_dir_all(&self.git.dir));
        };
        let mut last = last.map_or_else(|| self.migrate(), Ok)?;
        self.recover(&last)?;
        let nothing = Manifest::default();
        let listing = store.list(
            &self.git,
            users,
            if purpose == Purpose::Start {
                &nothing
            } else {
                &last
            },
        )?;
        seed::doubt_borrowed_objects(&self.git, &mut last, listing.own_repository())?;
        match self.take_next(&last, &listing, purpose) {
            // Otherwise one checkout of a very different branch would end the history for good.
            Err(error) if error.code == Code::TooLarge && purpose == Purpose::Start => {
                self.begin(listing, last)
            }
            manifest => {
                free_later(last);
                Ok(Taken {
                    origin,
                    manifest: manifest?,
                    listing,
                })
            }
        }
    }

    /// Takes a snapshot that is compared with no earlier one. Its new origin tells a mission so.
    fn begin(&self, listing: Listing, last: Manifest) -> Result<Taken> {
        let first = seed::first_manifest(&self.git, &listing)?;
        self.begin_with(first, listing, last)
    }

    /// Begins the store of a private copy. `known` gives what is known of a file from the original, so that it need not be read.
    pub(super) fn begin_as_copy(
        &mut self,
        original: &Repository,
        borrowed: Option<PathBuf>,
        known: impl Fn(&[u8]) -> Option<Kind>,
    ) -> Result<()> {
        seed::create_private_repository(&mut self.git, original)?;
        self.git.borrowed = borrowed;
        let users = Repository::read(&self.git, b"")?.unwrap_or_else(Repository::none);
        let listing = self.store.list(&self.git, users, &Manifest::default())?;
        let first = scan::describe(&self.git, &listing, |found| {
            Ok(known(&found.name).map_or(scan::Step::Read { is_private: false }, scan::Step::Is))
        })?;
        self.begin_with(first, listing, Manifest::default())
            .map(drop)
    }

    fn begin_with(&self, first: Manifest, listing: Listing, last: Manifest) -> Result<Taken> {
        let origin = random::word()?;
        let mut manifest = Manifest {
            latest: last.latest,
            reverts: last.reverts,
            tree: Digest::of(&origin),
            ..first
        };
        ignored::compare(&self.git, &Manifest::default(), &mut manifest, &listing)?;
        manifest.write(&self.store.manifest_file())?;
        let state = State {
            origin,
            borrowed: self.git.borrowed.clone(),
        };
        files::store(&self.store.state_file(), serde_json::to_vec(&state)?)?;
        Ok(Taken {
            origin: state.origin,
            manifest,
            listing,
        })
    }

    fn migrate(&self) -> Result<Manifest> {
        let (store, git) = (self.store, &self.git);
        let old: StateOfFormat1 = read_json(&store.state_file())?.ok_or_else(Snapshots::gone)?;
        let users = Repository::read(git, b"")?.unwrap_or_else(Repository::none);
        let listing = store.list(git, users, &Manifest::default())?;
        let taken_at = Stamp::at(&store.state_file()).unwrap_or_default().modified;
        let mut manifest = seed::manifest_from_tree(git, &listing, &old.tree, taken_at)?;
        (manifest.latest, manifest.head.commit) = (old.latest, old.head);
        manifest.write(&store.manifest_file())?;
        Ok(manifest)
    }

    fn take_next(&self, last: &Manifest, listing: &Listing, purpose: Purpose) -> Result<Manifest> {
        let git = &self.git;
        let max_new_files = if purpose == Purpose::Mission {
            MAX_NEW_FILES
        } else {
            usize::MAX
        };
        let (mut next, mut edits) = scan::compare(git, last, listing, max_new_files)?;
        let ignored = ignored::compare(git, last, &mut next, listing)?;
        edits
            .iter()
            .chain(&ignored)
            .for_each(|edit| next.add_to_tree(edit));
        suspects::drop_checkouts(git, last, &next, listing, &mut edits);
        if !edits.is_empty() || !ignored.is_empty() {
            objects::keep_borrowed(
                git,
                edits.iter().filter_map(|edit| edit.before.as_ref()),
                MAX_KEPT_BYTES,
            )?;
            suspects::suspect_git(
                git,
                last.head.commit.as_deref(),
                next.head.commit.as_deref(),
                &mut edits,
            );
            let during_check = self.store.checks_lock()?.try_lock().is_err();
            if during_check {
                suspects::suspect_check(listing, &mut edits);
            }
            next.latest += 1;
            let now = clock::now();
            let times = edits.iter().chain(&ignored).map(|edit| {
                (
                    edit.path.clone(),
                    record::time_of(git, edit, last, &next, now),
                )
            });
            let times = times.collect();
            let interval = Interval {
                number: next.latest,
                during_check,
                edits,
                revert: None,
            };
            self.store.add(&Record {
                interval,
                ignored,
                times,
                author: None,
            })?;
        }
        if next.differs_from(last) {
            next.write(&self.store.manifest_file())?;
        }
        Ok(next)
    }

    /// Clears up after a revert whose process was killed.
    fn recover(&self, manifest: &Manifest) -> Result<()> {
        let journal = self.store.journal();
        let Some(swap) = read_json::<Swap>(&journal)? else {
            return Ok(());
        };
        let cleared = if manifest.latest >= swap.number {
            swap.finish(&self.git);
            fs::remove_file(&journal)
        } else {
            swap.roll_back(&self.git)?;
            fs::rename(&journal, self.store.rolled_back_journal())
        };
        cleared.map_err(|cause| Error::storage(&journal, cause))
    }
}
