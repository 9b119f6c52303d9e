//! Changes several files of the worktree, all or none.
//!
//! Each new version is first written beside its file. Only renames follow: the old file goes aside, and the new one takes
//! its name. The old files stay aside until the change is recorded, so going back needs no room on the disk. A journal
//! in hcx's home names them all beforehand, and lets the next snapshot clear up after a process that was killed.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::entries::Kind;
use super::git::Git;
use super::manifest::Manifest;
use super::names::{self, Name};
use super::objects;
use crate::domain::text::printable;
use crate::domain::{ChangeSet, Code, Error, FileMode, FileVersion, ProjectPath, Result};
use crate::os::files::{self, Stamp};
use crate::os::random;

/// How many bytes of new versions are held in memory at once, unless one file is larger.
const BATCH_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Swap {
    /// The number of the snapshot that records it. It has happened if, and only if, the manifest has got that far.
    pub number: u32,
    steps: Vec<Step>,
    /// The folders that it leaves empty and so removes, as git would, deepest first and with their permissions.
    emptied: Vec<(ProjectPath, u32)>,
    /// The folders that it makes, deepest last.
    made: Vec<ProjectPath>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    path: ProjectPath,
    /// The start of the names of its two scratch files.
    scratch: ProjectPath,
    /// The file as the snapshot found it.
    old: Option<(Stamp, FileVersion)>,
    new: Option<FileVersion>,
    /// The new file, once it has been written.
    written: Option<Stamp>,
}

impl Step {
    fn scratch_name(&self, ending: &str) -> Name {
        [&self.scratch.to_bytes(), ending.as_bytes()].concat()
    }

    /// The file itself, the place of the old one while it is aside, and that of the new one until it takes over.
    fn places(&self, git: &Git) -> [PathBuf; 3] {
        [
            self.path.to_bytes(),
            self.scratch_name(".old"),
            self.scratch_name(".new"),
        ]
        .map(|name| git.locate(&name))
    }

    fn failure(&self, cause: std::io::Error) -> Error {
        if cause.kind() == std::io::ErrorKind::AlreadyExists {
            return self.conflict();
        }
        let message = format!("Cannot replace {}: {cause}.", printable(self.path.as_str()));
        Code::StorageError.error(
            message,
            "Nothing was changed. Check its permissions and the free space.",
        )
    }

    fn conflict(&self) -> Error {
        Code::Conflict.error(
            format!("{} was edited just now.", printable(self.path.as_str())),
            "Nothing was changed. Try again.",
        )
    }
}

impl Swap {
    pub fn new(now: &Manifest, plan: &ChangeSet) -> Result<Self> {
        let names: Vec<_> = plan
            .iter()
            .map(|(path, change)| (path.to_bytes(), change))
            .collect();
        let removed: HashSet<_> = names
            .iter()
            .filter(|(_, change)| change.after.is_none())
            .map(|(name, _)| &name[..])
            .collect();
        let written: HashSet<_> = names
            .iter()
            .filter(|(_, change)| change.after.is_some())
            .map(|(name, _)| &name[..])
            .collect();
        let needed: HashSet<_> = written
            .iter()
            .flat_map(|name| names::folders_above(name))
            .collect();
        let is_folder = |name: &[u8]| {
            now.entries
                .get(name)
                .is_some_and(|entry| entry.stamp.is_folder())
        };

        let around_removed: HashSet<_> = removed
            .iter()
            .flat_map(|name| names::folders_above(name))
            .collect();
        let goes = |name: &[u8]| removed.contains(name) || around_removed.contains(name);
        let mut emptied: HashSet<_> = around_removed
            .iter()
            .copied()
            .filter(|folder| {
                !needed.contains(folder)
                    && now
                        .entries
                        .inside(folder)
                        .iter()
                        .all(|(name, _)| goes(name))
            })
            .collect();
        // A folder whose place a file takes goes too, with any empty ones inside it.
        for &name in &written {
            let folders = now
                .entries
                .get_key_value(name)
                .into_iter()
                .chain(now.entries.inside(name).iter());
            emptied.extend(
                folders
                    .filter(|(_, entry)| entry.kind == Kind::Folder)
                    .map(|(name, _)| &name[..]),
            );
        }

        let token = &random::word()?[..12];
        let step = |(index, (name, change)): (usize, &(Name, &crate::domain::Change))| {
            let beside = names::folders_above(name)
                .find(|folder| is_folder(folder) && !emptied.contains(folder));
            Step {
                path: ProjectPath::from_bytes(name),
                scratch: ProjectPath::from_bytes(&names::join(
                    beside.unwrap_or_default(),
                    format!(".hcx-{token}-{index}").as_bytes(),
                )),
                old: now
                    .entries
                    .get(name)
                    .map(|entry| entry.stamp)
                    .zip(change.before.clone()),
                new: change.after.clone(),
                written: None,
            }
        };
        let steps = names.iter().enumerate().map(step).collect();
        let with_permissions = |name: &[u8]| {
            Some((
                ProjectPath::from_bytes(name),
                now.entries.get(name)?.stamp.mode & 0o7777,
            ))
        };
        let mut emptied: Vec<_> = emptied.into_iter().filter_map(with_permissions).collect();
        emptied.sort_by(|a, b| b.cmp(a));
        let mut made: Vec<_> = needed
            .into_iter()
            .filter(|folder| !is_folder(folder))
            .map(ProjectPath::from_bytes)
            .collect();
        made.sort();
        Ok(Self {
            number: now.latest + 1,
            steps,
            emptied,
            made,
        })
    }

    /// Changes the files. After a failure, the caller must [`Self::roll_back`].
    pub fn run(&mut self, git: &Git, now: &Manifest, journal: &Path) -> Result<()> {
        files::store(journal, serde_json::to_vec(self)?)?;
        self.write_new_files(git)?;
        files::store(journal, serde_json::to_vec(self)?)?;

        // Removals come first. On a disk that ignores case, one may free the name of a file that is to be restored.
        for step in self.steps.iter().filter(|step| step.new.is_none()) {
            move_aside(git, step)?;
        }
        for (folder, _) in &self.emptied {
            _ = fs::remove_dir(git.locate(&folder.to_bytes()));
        }
        for name in self.made.iter().map(ProjectPath::to_bytes) {
            // A failure shows when the file is moved there.
            if fs::create_dir(git.locate(&name)).is_ok()
                && let Some(&permissions) = now.closed_folders.get(&name)
            {
                _ = files::set_permissions(&git.locate(&name), permissions);
            }
        }
        for step in self.steps.iter().filter(|step| step.new.is_some()) {
            move_aside(git, step)?;
            let [file, _, new] = step.places(git);
            files::rename_to_free_name(&new, &file).map_err(|cause| step.failure(cause))?;
        }
        self.require_old_files_unedited(git)
    }

    fn write_new_files(&mut self, git: &Git) -> Result<()> {
        let sizes = objects::sizes(
            git,
            self.steps
                .iter()
                .filter_map(|step| Some(step.new.as_ref()?.object.as_str())),
        )?;
        let mut waiting: Vec<_> = self
            .steps
            .iter_mut()
            .filter_map(|step| Some((step.new.clone()?, step)))
            .collect();
        while !waiting.is_empty() {
            let mut bytes = 0;
            let fitting = waiting.iter().take_while(|(version, _)| {
                bytes += sizes.get(&version.object).unwrap_or(&0);
                bytes <= BATCH_BYTES
            });
            let batch: Vec<_> = waiting.drain(..fitting.count().max(1)).collect();
            let contents = objects::read(
                git,
                &batch
                    .iter()
                    .map(|(version, _)| version.object.as_str())
                    .collect::<Vec<_>>(),
            )?;
            for ((version, step), content) in batch.into_iter().zip(contents) {
                let [file, _, new] = step.places(git);
                let written = match version.mode {
                    FileMode::LINK => files::create_link(&new, &content),
                    mode => files::create_with_mode(
                        &new,
                        &content,
                        mode.permissions(),
                        if step.old.is_some() { &file } else { &git.root },
                    ),
                };
                written.map_err(|cause| step.failure(cause))?;
                step.written = Stamp::at(&new);
            }
        }
        Ok(())
    }

    /// An editor that had a file open may have written to it while it went aside.
    fn require_old_files_unedited(&self, git: &Git) -> Result<()> {
        let aside: HashMap<_, _> = self
            .steps
            .iter()
            .filter_map(|step| Some((step.scratch_name(".old"), (step, step.old.as_ref()?))))
            .collect();
        let digests = objects::hash(
            git,
            &[],
            &aside.keys().map(|name| &name[..]).collect::<Vec<_>>(),
        )?;
        let edited = aside
            .iter()
            .find(|(name, (_, (_, version)))| digests.get(*name) != Some(&version.object));
        edited.map_or(Ok(()), |(_, (step, _))| Err(step.conflict()))
    }

    /// Removes the old files, once the change has been recorded.
    pub fn finish(&self, git: &Git) {
        for [_, old, _] in self.steps.iter().map(|step| step.places(git)) {
            _ = fs::remove_file(old);
        }
    }

    /// Puts every file back, however far [`Self::run`] has got. It is safe to repeat.
    pub fn roll_back(&self, git: &Git) -> Result<()> {
        for step in &self.steps {
            let [file, _, new] = step.places(git);
            if Stamp::at(&new).is_some() {
                fs::remove_file(&new).map_err(|cause| Error::storage(&new, cause))?;
            } else if Stamp::at(&file)
                .zip(step.written)
                .is_some_and(|(found, written)| found.is_unedited(&written))
            {
                fs::remove_file(&file).map_err(|cause| Error::storage(&file, cause))?;
            }
        }
        for folder in self.made.iter().rev() {
            _ = fs::remove_dir(git.locate(&folder.to_bytes()));
        }
        for (folder, permissions) in self.emptied.iter().rev() {
            let folder = git.locate(&folder.to_bytes());
            _ = fs::create_dir(&folder)
                .and_then(|()| files::set_permissions(&folder, *permissions));
        }
        for step in &self.steps {
            let [file, old, _] = step.places(git);
            if Stamp::at(&old).is_some() && files::rename_to_free_name(&old, &file).is_err() {
                // Someone has written there since. Theirs stays, and the old file is kept in plain sight beside it.
                let mut kept = file.file_name().unwrap_or_default().to_owned();
                kept.push(".before-revert");
                _ = files::rename_to_free_name(&old, &old.with_file_name(kept));
            }
        }
        Ok(())
    }
}

fn move_aside(git: &Git, step: &Step) -> Result<()> {
    let Some((stamp, _)) = &step.old else {
        return Ok(());
    };
    let [file, old, _] = step.places(git);
    if !Stamp::at(&file).is_some_and(|found| found.is_unedited(stamp)) {
        return Err(step.conflict());
    }
    fs::rename(file, old).map_err(|cause| step.failure(cause))
}
