//! Tells whether what was loaded from some files is still what they hold, without reading them again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{clock, files};
use crate::domain::{Result, Timestamp};

/// A file that changed less than this long ago could change again and keep its timestamp, so it is not relied on yet.
const CLOCK_GRAIN_MS: i64 = 50;

/// A file's inode and the time of its last change. None if there is no such file.
type Version = Option<(u64, Timestamp)>;

fn version_of(path: &Path) -> Version {
    path.metadata()
        .ok()
        .map(|file| (file.ino(), files::changed_at(&file)))
}

/// The files that something was loaded from. None if they may have changed during the load.
pub struct Versions(Option<Vec<(PathBuf, Version)>>);

impl Versions {
    /// Runs `load`, and notes the versions of the files that `sources` names for its result.
    pub fn around<T>(
        load: impl Fn() -> Result<T>,
        sources: impl Fn(&T) -> Vec<PathBuf>,
    ) -> Result<(T, Self)> {
        // Which files matter is known only once they have been read, and their versions must be from before that. So
        // they are read twice.
        let paths = sources(&load()?);
        let settled = Timestamp(clock::now().0 - CLOCK_GRAIN_MS);
        let versions = Vec::from_iter(paths.iter().map(|path| (path.clone(), version_of(path))));
        let loaded = load()?;
        let is_settled = versions
            .iter()
            .flat_map(|(_, version)| version)
            .all(|(_, changed)| *changed < settled);
        let is_reliable = is_settled && sources(&loaded) == paths;
        Ok((loaded, Self(is_reliable.then_some(versions))))
    }

    pub fn are_current(&self) -> bool {
        self.0.as_ref().is_some_and(|all| {
            all.iter()
                .all(|(path, version)| version_of(path) == *version)
        })
    }
}
