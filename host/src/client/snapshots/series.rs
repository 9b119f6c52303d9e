//! The numbered snapshots of one worktree, for one mission.
//!
//! Each snapshot that differs from the last gets the next number, and a file that lists its edits. The ledger asks for
//! those after the last that it has seen, so it learns of them in order even when several requests race.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::git::{self, Git, side_by_side};
use super::ignored::IgnoredAtFirst;
use super::scan::{Differences, MAX_FILES, TOO_LARGE_HINT};
use super::{history, objects, seed};
use crate::config::Home;
use crate::domain::{
    Code, Digest, Edit, Error, Interval, MissionId, ProjectPath, Result, Scope, Series,
};
use crate::os::{files, lock, random};

/// How many files may appear between two snapshots.
const MAX_NEW_FILES: usize = 10_000;

/// A handle on a series. The process that runs the checks is given one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshots {
    folder: PathBuf,
    root: PathBuf,
    home: PathBuf,
    owner: (Scope, MissionId),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub origin: String,
    pub latest: u32,
    /// Git's digest of the latest snapshot.
    pub tree: String,
    /// The commit that the user had checked out then.
    head: Option<String>,
    borrowed: Option<PathBuf>,
}

/// The scope and the mission that a folder of snapshots belongs to.
pub fn owner_of(folder: &Path) -> Option<(Scope, MissionId)> {
    read(&folder.join("owner.json")).ok()?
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

    fn interval_file(&self, number: u32) -> PathBuf {
        self.folder.join(format!("intervals/{number}.json"))
    }

    pub fn interval(&self, number: u32) -> Result<Interval> {
        let file = self.interval_file(number);
        read(&file)?.ok_or_else(|| Error::storage(&file, "it is missing"))
    }

    /// Git, on the private repository of a series that has begun.
    pub(super) fn open(&self, time: Duration) -> Result<Git> {
        let Some(state) = read::<State>(&self.state_file())? else {
            return Code::NotFound.refuse("The snapshots of that mission are not on this machine, or `hcx gc` has removed them.", "`hcx diff` still shows the change, which `git apply -R` can take out.");
        };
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
    pub fn take(&self, time: Duration) -> Result<State> {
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
        let last = read::<State>(&self.state_file())?;
        let state = match &last {
            Some(last) => self.take_next(
                &Git {
                    borrowed: last.borrowed.clone(),
                    ..git
                },
                last,
            )?,
            None => self
                .take_first(&mut git)
                .inspect_err(|_| _ = fs::remove_dir_all(&git.dir))?,
        };
        if last.as_ref() != Some(&state) {
            files::store(&self.state_file(), serde_json::to_vec(&state)?)?;
        }
        _ = fs::remove_file(self.unfinished_marker());
        Ok(state)
    }

    fn take_first(&self, git: &mut Git) -> Result<State> {
        files::store(
            &self.folder.join("owner.json"),
            serde_json::to_vec(&self.owner)?,
        )?;
        let unread = seed::seed(git, &self.home)?;
        let mut differences = Differences::find(git)?;
        let known = git::fields(&git.own(&["ls-files", "-z"], b"")?).count();
        if known + differences.new_files() > MAX_FILES {
            return Code::TooLarge
                .refuse(format!("It has over {MAX_FILES} files."), TOO_LARGE_HINT);
        }
        differences.include(git, unread);
        differences.stage(git)?;
        IgnoredAtFirst::record(git)?;
        Ok(State {
            origin: random::word()?,
            latest: 0,
            tree: objects::write_tree(git)?,
            head: history::head(git),
            borrowed: git.borrowed.clone(),
        })
    }

    /// This exists while the index may be ahead of the recorded state, so that a snapshot which is cut off loses no edit.
    fn unfinished_marker(&self) -> PathBuf {
        self.folder.join("unfinished")
    }

    fn take_next(&self, git: &Git, last: &State) -> Result<State> {
        // Only the holder of the series' lock writes the index, so git's own lock can only be a leftover.
        _ = fs::remove_file(git.dir.join("index.lock"));
        let ignored = IgnoredAtFirst::read(git)?;
        let (head, differences) = side_by_side(|| history::head(git), || Differences::find(git));
        let mut differences = differences?;
        differences.leave_out(git, &ignored);
        if differences.new_files() > MAX_NEW_FILES {
            return Code::TooLarge.refuse(
                format!("It has over {MAX_NEW_FILES} new files."),
                TOO_LARGE_HINT,
            );
        }
        let mut state = State {
            head,
            ..last.clone()
        };
        let marker = self.unfinished_marker();
        if differences.is_empty() && !marker.exists() {
            return Ok(state);
        }
        File::create(&marker).map_err(|cause| Error::storage(&marker, cause))?;
        differences.stage(git)?;
        // Each has to read the whole index, and neither needs the other.
        let (tree, edits) = side_by_side(
            || objects::write_tree(git),
            || keep_edits_since(git, &last.tree),
        );
        state.tree = tree?;
        let mut edits = edits?;
        if edits.is_empty() {
            return Ok(state);
        }
        history::suspect_git(git, last.head.as_deref(), state.head.as_deref(), &mut edits);
        ignored.suspect(&mut edits);
        let during_check = self.checks_lock()?.try_lock().is_err();
        if during_check {
            history::suspect_check(git, &mut edits);
        }
        state.latest += 1;
        let interval = Interval {
            number: state.latest,
            during_check,
            edits,
        };
        files::store(
            &self.interval_file(state.latest),
            serde_json::to_vec(&interval)?,
        )?;
        Ok(state)
    }

    /// Each run of the checks holds this, shared, so that any snapshot can tell that one is under way.
    fn checks_lock(&self) -> Result<File> {
        files::open_to_append(&self.folder.join("checks.lock"))
    }

    /// Runs checks between two snapshots, so that what they leave behind can be told from an agent's work. Also returns
    /// the number of the first snapshot. The checks run even if that fails.
    pub fn around_checks<T>(&self, time: Duration, run: impl FnOnce() -> T) -> (T, Option<u32>) {
        let started_at = self.take(time).ok().map(|state| state.latest);
        let _lock = self
            .checks_lock()
            .ok()
            .filter(|lock| started_at.is_some() && lock.lock_shared().is_ok());
        let outcome = run();
        _ = self.take(time);
        (outcome, started_at)
    }
}

/// Lists how the index differs from the tree `old`, and keeps a copy of what those files held before.
fn keep_edits_since(git: &Git, old: &str) -> Result<Vec<Edit>> {
    let listed = git.own(&["diff-index", "--cached", "-z", "--no-renames", old], b"")?;
    let mut fields = git::fields(&listed);
    let mut edits = Vec::new();
    while let (Some(about), Some(name)) = (fields.next(), fields.next()) {
        if let [old_mode, new_mode, old_object, new_object, _] = git::line(about)
            .trim_start_matches(':')
            .split(' ')
            .collect::<Vec<_>>()[..]
        {
            // A file that does not exist has the mode 000000, which is no version.
            let before = format!("{old_mode} {old_object}").parse().ok();
            let after = format!("{new_mode} {new_object}").parse().ok();
            edits.push(Edit {
                path: ProjectPath::from_bytes(name),
                before,
                after,
                suspect: None,
            });
        }
    }
    objects::keep(git, edits.iter().filter_map(|edit| edit.before.as_ref()))?;
    Ok(edits)
}
