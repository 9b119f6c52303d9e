//! Copies a worktree as a snapshot finds it, with a repository of its own that borrows the user's objects.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::entries::{Entry, Kind};
use super::git::Git;
use super::objects;
use super::repository::Repository;
use super::revert::REVERT_TIME;
use super::store::{Purpose, Snapshots};
use crate::domain::{Error, FileMode, ProjectPath, Result};
use crate::os::files::{self, Stamp};

/// With the first two, git goes by a file's size and time, which the copy keeps, and so trusts the index that it was given. With the
/// last, no push reaches the user's repository.
const GIT_SETTINGS: [&str; 3] = [
    "core.checkStat=minimal",
    "core.trustCtime=false",
    "remote.origin.pushurl=/dev/null",
];

impl Snapshots {
    /// In a copy's store, the manifest of the original as of the last merge. The copy is whole once this exists.
    pub(super) fn base_file(&self) -> PathBuf {
        self.folder.join("base")
    }

    /// Makes this worktree a copy of `original`, unless it is one already. `furnish` adds what snapshots leave out, and is told which
    /// paths the user keeps from agents.
    pub fn copy_from(
        &self,
        original: &Self,
        furnish: impl FnOnce(&dyn Fn(&ProjectPath) -> bool) -> Result<()>,
    ) -> Result<()> {
        let mut own = self.lock(REVERT_TIME)?;
        if self.base_file().exists() && self.root.exists() {
            return Ok(());
        }
        let (taken, theirs) = {
            let mut locked = original.lock(REVERT_TIME)?;
            (locked.take(Purpose::Mission)?, locked.git.clone())
        };
        let (manifest, users) = (&taken.manifest, taken.listing.own_repository());

        // One that was cut off may have left some of it.
        _ = fs::remove_dir_all(&self.root);
        let mut repositories = taken.listing.repositories.clone();
        repositories.sort_by_key(|repository| repository.folder.len());
        repositories
            .iter()
            .try_for_each(|repository| self.make_repository(&theirs, repository))?;
        let failed = |name: &[u8], cause| Error::storage(&own.git.locate(name), cause);
        for (name, _) in manifest
            .entries
            .iter()
            .filter(|(_, entry)| entry.kind == Kind::Folder)
        {
            fs::create_dir_all(own.git.locate(name)).map_err(|cause| failed(name, cause))?;
        }
        let files: Vec<_> = manifest
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_file())
            .collect();
        let changed = files.par_iter().filter_map(|(name, entry)| {
            match copy_file(&theirs.locate(name), &own.git.locate(name), entry) {
                Ok(true) if manifest.is_after(entry.stamp.changed) => None,
                Err(cause)
                    if !matches!(
                        cause.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                    ) =>
                {
                    Some(Err(failed(name, cause)))
                }
                _ => Some(Ok(&name[..])),
            }
        });
        let changed: HashSet<_> = changed.collect::<Result<_>>()?;
        furnish(&|path| taken.denies(path))?;

        own.begin_as_copy(users, theirs.borrowed.clone(), |name| {
            manifest
                .entries
                .get(name)
                .filter(|entry| entry.is_file() && !changed.contains(name))
                .map(|entry| entry.kind.clone())
        })?;
        let versions: Vec<_> = files
            .iter()
            .filter_map(|(_, entry)| entry.version())
            .collect();
        objects::import(
            &own.git,
            &theirs,
            versions.iter().map(|version| version.object.as_str()),
        )?;
        manifest.write(&self.base_file())
    }

    fn make_repository(&self, original: &Git, users: &Repository) -> Result<()> {
        let [source, folder] =
            [&original.root, &self.root].map(|root| root.join(files::path_of_bytes(&users.folder)));
        let [from, to] = [&source, &folder].map(|root| root.to_string_lossy());
        if !users.exists() {
            return original
                .users(
                    &original.root,
                    &["init", "--quiet", "--template=", "--", &to],
                )
                .map(drop);
        }
        let identity = original
            .users(
                &source,
                &["config", "--local", "--get-regexp", "^user\\.(name|email)$"],
            )
            .unwrap_or_default();
        let identity = Vec::from_iter(
            String::from_utf8_lossy(&identity)
                .lines()
                .map(|line| line.replacen(' ', "=", 1)),
        );
        let settings = Vec::from_iter(
            GIT_SETTINGS
                .into_iter()
                .chain(identity.iter().map(String::as_str))
                .map(|setting| ["--config", setting]),
        );
        original.users(
            &original.root,
            &[
                &[
                    "clone",
                    "--quiet",
                    "--shared",
                    "--no-checkout",
                    "--template=",
                ],
                settings.as_flattened(),
                &["--", &from, &to],
            ]
            .concat(),
        )?;
        let git_dir = folder.join(".git");
        files::store(&git_dir.join("info/exclude"), users.excludes.join(&b'\n'))?;
        let is_of_index = |file: &PathBuf| {
            *file == users.index || file.file_stem().is_some_and(|stem| stem == "sharedindex")
        };
        for file in users
            .index
            .parent()
            .into_iter()
            .flat_map(files::entries)
            .filter(is_of_index)
        {
            let copied = File::open(&file).and_then(|from| {
                copy_with_time(&from, &git_dir.join(file.file_name().unwrap_or_default()))
            });
            copied.map_err(|cause| Error::storage(&file, cause))?;
        }
        Ok(())
    }
}

/// Returns whether the original is still as the snapshot found it.
fn copy_file(from: &Path, to: &Path, entry: &Entry) -> io::Result<bool> {
    if FileMode::of(entry.stamp.mode) == Some(FileMode::LINK) {
        return files::make_link(fs::read_link(from)?, to).map(|()| false);
    }
    let from = files::open_in_place(from)?;
    Ok(copy_with_time(&from, to)? == entry.stamp)
}

/// On Linux `io::copy` shares the blocks where the disk can. Returns the original's stamp after the copy.
fn copy_with_time(mut from: &File, to: &Path) -> io::Result<Stamp> {
    let mut to = File::create_new(to)?;
    io::copy(&mut from, &mut to)?;
    let original = from.metadata()?;
    to.set_permissions(original.permissions())?;
    to.set_modified(original.modified()?)?;
    Ok(Stamp::of(&original))
}
