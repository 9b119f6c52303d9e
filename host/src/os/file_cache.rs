//! Keeps what was loaded from some files for as long as none of them changes.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{clock, files};
use crate::domain::{Result, Timestamp};

/// A file that changed less than this long ago could change again and keep its timestamp, so it is not relied on yet.
const CLOCK_GRAIN_MS: i64 = 50;
const MAX_ENTRIES: usize = 1_000;

/// A file's inode and the time of its last change. None if there is no such file.
type Version = Option<(u64, Timestamp)>;
type Entry<T> = (Arc<T>, Vec<(PathBuf, Version)>);

fn version_of(path: &Path) -> Version {
    path.metadata()
        .ok()
        .map(|file| (file.ino(), files::changed_at(&file)))
}

pub trait Loaded {
    /// The files that it depends on, including any whose appearance would change it.
    fn sources(&self) -> Vec<PathBuf>;
    /// False if it has a fault that loading it again might mend.
    fn is_sound(&self) -> bool;
}

pub struct FileCache<K, T>(Mutex<HashMap<K, Entry<T>>>);

impl<K, T> Default for FileCache<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, T: Loaded> FileCache<K, T> {
    /// No lock is held while `load` runs.
    pub fn get(&self, key: &K, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some((value, versions)) = self.entries().get(key)
            && value.is_sound()
            && versions
                .iter()
                .all(|(path, version)| version_of(path) == *version)
        {
            return Ok(value.clone());
        }
        let settled = Timestamp(clock::now().0 - CLOCK_GRAIN_MS);
        let value = Arc::new(load()?);
        let versions = Vec::from_iter(
            BTreeSet::from_iter(value.sources())
                .into_iter()
                .map(|path| (path.clone(), version_of(&path))),
        );
        // A file that was deleted during the load has changed the folder above it.
        let is_settled = |path: &Path| {
            path.ancestors()
                .find_map(version_of)
                .is_none_or(|(_, changed)| changed < settled)
        };
        let mut entries = self.entries();
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        match versions.iter().all(|(path, _)| is_settled(path)) {
            true => entries.insert(key.clone(), (value.clone(), versions)),
            false => entries.remove(key),
        };
        Ok(value)
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<K, Entry<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
