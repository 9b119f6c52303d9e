//! A backup is a folder laid out like a home: the ledger, and the artifacts that it names.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{TIMEOUT, open_existing};
use crate::config::Home;
use crate::domain::{Code, Error, Result, Scope};
use crate::os::files;
use crate::store::{Artifacts, ChainHead, Ledger, Sqlite};

#[derive(Default, Serialize)]
pub struct Copied {
    pub chains: Vec<ChainHead>,
    pub artifacts: usize,
    /// The ledger that a restore replaced.
    pub kept: Option<PathBuf>,
    /// A warning for each artifact that was damaged or missing, and so was left out.
    pub warnings: Vec<String>,
}

/// Copies the ledger and its artifacts. `folder` appears only once the copy is complete.
pub fn backup(home: &Home, folder: &Path) -> Result<Copied> {
    let failed = |cause| Error::storage(folder, cause);
    let folder = std::path::absolute(folder).map_err(failed)?;
    if folder
        .read_dir()
        .map_or(folder.exists(), |mut entries| entries.next().is_some())
    {
        return Code::Conflict.refuse(
            format!("{} exists.", folder.display()),
            "Name a new folder.",
        );
    }
    open_existing(home)?;
    let ledger = Sqlite::open(home, TIMEOUT)?;
    let parent = folder.parent().unwrap_or(&folder);
    files::create_folder(parent)?;
    let draft = tempfile::tempdir_in(parent).map_err(failed)?;
    let copy = Home::at(draft.path().join("backup"));
    files::create_folder(&copy.root)?;
    ledger.copy_to(&copy.ledger)?;
    let copied = verify_and_copy(&Ledger::in_home(&copy, TIMEOUT)?, home, &copy)?;
    std::fs::rename(&copy.root, &folder).map_err(failed)?;
    Ok(copied)
}

pub fn restore(home: &Home, folder: &Path, force: bool) -> Result<Copied> {
    let backup = Home::at(folder.into());
    if !backup.ledger.is_file() {
        return Code::NotFound.refuse(
            format!("{} is no backup.", folder.display()),
            "Name a folder that `hcx backup` made.",
        );
    }
    if home.ledger.exists() && !force {
        return Code::Conflict.refuse(
            format!("There is a ledger at {}.", home.ledger.display()),
            "Pass --force to replace it. It is kept beside the new one.",
        );
    }
    // Opening an older backup upgrades it, so a copy is opened and the original is left alone.
    files::create_folder(&home.root)?;
    let scratch =
        tempfile::tempdir_in(&home.root).map_err(|cause| Error::storage(&home.root, cause))?;
    let draft = Home::at(scratch.path().into());
    let copy = || {
        std::io::copy(
            &mut std::fs::File::open(&backup.ledger)?,
            &mut std::fs::File::create(&draft.ledger)?,
        )
    };
    if copy().map_err(|cause| Error::storage(&backup.ledger, cause))? == 0 {
        return Code::StorageError.refuse(
            format!("{} is empty.", backup.ledger.display()),
            "Use an earlier backup.",
        );
    }
    let of_backup = |error: Error| Error {
        message: format!("The backup cannot be used. {}", error.message),
        ..error
    };
    let ledger = Sqlite::open(&draft, TIMEOUT)
        .and_then(|it| it.require_sound().map(|()| Ledger::from(it)))
        .map_err(of_backup)?;
    let copied = verify_and_copy(&ledger, &backup, home)?;
    let ledger = Sqlite::open(&draft, TIMEOUT)?;
    Ok(Copied {
        kept: ledger.restore_to(home)?,
        ..copied
    })
}

fn verify_and_copy(ledger: &Ledger, from: &Home, to: &Home) -> Result<Copied> {
    let (chains, artifacts) = ledger.read(&Scope::NONE, |tx| {
        Ok((tx.verify_chains(None, &[])?, tx.all_artifacts()?))
    })?;
    let mut copied = Copied {
        chains,
        ..Copied::default()
    };
    let source = Artifacts::of(from);
    let target = Artifacts::of(to);
    for it in artifacts {
        match source.open(it.sha256, it.size, 0) {
            Ok(content) => {
                target.keep(target.stage("An artifact", content, it.size)?)?;
                copied.artifacts += 1;
            }
            Err(error) => copied.warnings.push(error.message),
        }
    }
    Ok(copied)
}
