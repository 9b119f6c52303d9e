//! Lists the worktree. It reads no file but those that say what git ignores.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rayon::prelude::*;

use super::entries::{Entry, Part};
use super::git::Git;
use super::ignore_rules::{IgnoreFiles, Rules};
use super::manifest::Manifest;
use super::names::{self, Name};
use super::repository::Repository;
use crate::domain::{Code, FileMode, Result};
use crate::os::clock;
use crate::os::files::{self, Stamp};

const MAX_FILES: usize = 200_000;
pub const TOO_LARGE_HINT: &str = "Add what is generated to .gitignore.";

pub struct Found {
    pub name: Name,
    pub stamp: Stamp,
    pub is_left_out: bool,
}

pub struct Listing {
    /// When the walk began, in nanoseconds since the Unix epoch.
    pub taken_at: i64,
    /// Sorted by name.
    pub found: Vec<Found>,
    pub ignore_files: BTreeMap<Name, IgnoreFiles>,
    /// The project's own comes first.
    pub repositories: Vec<Arc<Repository>>,
    pub ignores_case: bool,
    /// The paths that the user keeps from agents. They are left out, whatever git says.
    pub denied: Rules,
}

impl Listing {
    pub fn own_repository(&self) -> &Repository {
        &self.repositories[0]
    }

    pub fn is_tracked(&self, name: &[u8]) -> bool {
        self.repositories
            .iter()
            .any(|repository| repository.tracks(name))
    }
}

struct Walk<'a> {
    git: &'a Git,
    last: &'a Manifest,
    /// hcx's home, which may lie in the project.
    home: Option<Stamp>,
    denied: Rules,
    files: AtomicUsize,
    ignore_files: Mutex<BTreeMap<Name, IgnoreFiles>>,
    repositories: Mutex<Vec<Arc<Repository>>>,
}

/// What a folder takes over from the one above it.
#[derive(Clone)]
struct Surroundings {
    rules: Rules,
    repository: Arc<Repository>,
    /// The folder is ignored, and is entered only for some files that count all the same.
    is_ignored: bool,
}

/// An ignored file is left out, unless git tracks it or the `last` snapshot has it. So editing `.gitignore` hides no
/// change to a file that hcx knows.
pub fn list(
    git: &Git,
    own: Repository,
    last: &Manifest,
    home: &Path,
    denied: &[String],
) -> Result<Listing> {
    let taken_at = clock::now_microseconds() * 1000;
    let repository = Arc::new(own);
    let ignores_case = git.root.join(".GIT").exists();
    let walk = Walk {
        git,
        last,
        home: home
            .canonicalize()
            .ok()
            .filter(|home| home.starts_with(&git.root))
            .and_then(|home| Stamp::at(&home)),
        denied: Rules::new(ignores_case).inside(
            b"",
            &IgnoreFiles {
                excludes: None,
                gitignore: Some(denied.join("\n").into()),
            },
        ),
        files: AtomicUsize::new(0),
        ignore_files: Mutex::default(),
        repositories: Mutex::new(vec![repository.clone()]),
    };
    let found = walk.folder(
        b"",
        Surroundings {
            rules: Rules::new(ignores_case),
            repository,
            is_ignored: false,
        },
    )?;
    Ok(Listing {
        taken_at,
        found,
        ignore_files: walk
            .ignore_files
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner),
        repositories: walk
            .repositories
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner),
        ignores_case,
        denied: walk.denied,
    })
}

impl Walk<'_> {
    /// Everything under the folder, sorted by name.
    fn folder(&self, folder: &[u8], around: Surroundings) -> Result<Vec<Found>> {
        if Instant::now() > self.git.deadline {
            return Code::Busy.refuse("Listing its files took too long.", "Try again.");
        }
        // A folder that cannot be read counts as empty, as it does for git.
        let listed = self
            .git
            .locate(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let entries: Vec<_> = listed
            .filter_map(|entry| Some((entry.file_name(), Stamp::of(&entry.metadata().ok()?))))
            .collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let here = self.enter(folder, around, has(".git"), has(".gitignore"))?;

        let known = self.last.entries.inside(folder);
        let mut found = Vec::with_capacity(entries.len());
        for (name, stamp) in &entries {
            if name != ".git" && (stamp.is_folder() || FileMode::of(stamp.mode).is_some()) {
                let name = names::join(folder, name.as_encoded_bytes());
                found.push(Found {
                    is_left_out: self.leaves_out(&name, stamp, &here, known),
                    name,
                    stamp: *stamp,
                });
            }
        }
        let count = found
            .iter()
            .filter(|it| !it.is_left_out && !it.stamp.is_folder())
            .count();
        if self.files.fetch_add(count, Ordering::Relaxed) + count > MAX_FILES {
            return Code::TooLarge
                .refuse(format!("It has over {MAX_FILES} files."), TOO_LARGE_HINT);
        }
        let by_name = |a: &Found, b: &Found| a.name.cmp(&b.name);
        found.sort_by(by_name);
        let folders: Vec<_> = found
            .iter()
            .filter(|it| it.stamp.is_folder() && !it.is_left_out)
            .collect();
        let below = folders.par_iter().map(|it| {
            let is_ignored = here.is_ignored || here.rules.ignore(&it.name, true);
            self.folder(
                &it.name,
                Surroundings {
                    is_ignored,
                    ..here.clone()
                },
            )
        });
        let below: Vec<_> = below.collect::<Result<_>>()?;
        if !below.is_empty() {
            found.reserve(below.iter().map(Vec::len).sum());
            below.into_iter().for_each(|part| found.extend(part));
            // The parts are sorted already, so this only merges them.
            found.sort_by(by_name);
        }
        Ok(found)
    }

    /// Takes in a folder's own ignore rules, and its repository if it is the top of one.
    fn enter(
        &self,
        folder: &[u8],
        mut here: Surroundings,
        has_git: bool,
        has_gitignore: bool,
    ) -> Result<Surroundings> {
        let mut files = IgnoreFiles::default();
        let mut starts_repository = folder.is_empty();
        // A nested repository that git refuses to read is a plain folder.
        if has_git
            && !folder.is_empty()
            && let Ok(Some(nested)) = Repository::read(self.git, folder)
        {
            here.repository = Arc::new(nested);
            here.is_ignored = false;
            starts_repository = true;
            self.repositories
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(here.repository.clone());
        }
        if starts_repository {
            // No snapshot would show an edit of these, so they stay as they first were.
            let known = self
                .last
                .ignore_files
                .get(folder)
                .and_then(|it| it.excludes.as_ref());
            files.excludes = Some(known.unwrap_or(&here.repository.excludes).clone());
        }
        let gitignore = self.git.locate(folder).join(".gitignore");
        if has_gitignore && gitignore.symlink_metadata().is_ok_and(|it| it.is_file()) {
            files.gitignore = std::fs::read(gitignore).ok();
        }
        if files != IgnoreFiles::default() {
            here.rules = here.rules.inside(folder, &files);
            self.ignore_files
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(folder.into(), files);
        }
        Ok(here)
    }

    /// `known` is what the last snapshot had in the folder.
    fn leaves_out(&self, name: &[u8], stamp: &Stamp, here: &Surroundings, known: Part) -> bool {
        if self.denied.ignore(name, stamp.is_folder()) {
            return true;
        }
        let is_ignored = || here.is_ignored || here.rules.ignore(name, stamp.is_folder());
        if !stamp.is_folder() {
            // A `.gitignore` that hides itself could hide any addition beside it without a trace.
            let is_a_rule_file =
                !here.is_ignored && name.rsplit(|&byte| byte == b'/').next() == Some(b".gitignore");
            return !is_a_rule_file
                && !known.get(name).is_some_and(Entry::is_file)
                && is_ignored()
                && !here.repository.tracks(name);
        }
        if name == b".hcx"
            || self.home.is_some_and(|home| home.inode == stamp.inode)
            || is_linked_worktree(&self.git.root.join(files::path_of_bytes(name)))
        {
            return true;
        }
        // Git tracks a submodule by its folder's name.
        is_ignored()
            && !here.repository.tracks(name)
            && !here.repository.tracks_inside(name)
            && !self
                .last
                .entries
                .inside(name)
                .iter()
                .any(|(_, entry)| entry.is_file())
    }
}

/// A linked worktree is a tree of its own, even where it lies inside the project.
fn is_linked_worktree(folder: &Path) -> bool {
    let marker = folder.join(".git");
    marker.is_file()
        && gix_discover::path::from_gitdir_file(&marker)
            .is_ok_and(|git_dir| git_dir.join("commondir").exists())
}
