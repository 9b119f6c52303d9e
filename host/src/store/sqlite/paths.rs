//! The files that stand beside the ledger.

use std::path::{Path, PathBuf};

use crate::domain::{Error, Result};

/// A name beside the ledger that no file has yet.
pub fn aside(path: &Path) -> PathBuf {
    let mut names = (1..).map(|number| beside(path, &format!(".aside-{number}")));
    names
        .find(|name| !name.exists() && !beside(name, "-wal").exists())
        .unwrap_or_default()
}

/// Renames a ledger that cannot be used, with its log, and returns the new name.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let name = aside(path);
    for suffix in ["", "-wal", "-shm"]
        .into_iter()
        .filter(|suffix| beside(path, suffix).exists())
    {
        std::fs::rename(beside(path, suffix), beside(&name, suffix))
            .map_err(|cause| Error::storage(path, cause))?;
    }
    Ok(name)
}

pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
