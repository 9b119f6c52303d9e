//! A backup is a folder laid out like a home: a SQLite ledger, and the artifacts that it names. It has this form
//! whichever store it came from, so it can be restored into either.

use std::path::Path;

use super::copy::Copied;
use super::{TIMEOUT, copy, open_existing, withdrawals};
use crate::config::{Environment, Home};
use crate::domain::{Code, Error, Result, Scope};
use crate::os::files;
use crate::store::{Ledger, Progress, Sqlite};

/// Copies the ledger and its artifacts. `folder` appears only once the copy is complete.
pub fn backup(environment: &Environment, folder: &Path) -> Result<Copied> {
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

    let ledger = open_existing(environment)?;
    let parent = folder.parent().unwrap_or(&folder);
    files::create_folder(parent)?;
    let draft = tempfile::tempdir_in(parent).map_err(failed)?;
    let copy = Home::at(draft.path().join("backup"));
    files::create_folder(&copy.root)?;
    let copied = match &ledger {
        Ledger::Sqlite(sqlite) => {
            sqlite.copy_to(&copy.ledger)?;
            copy::verify_and_copy_files(&copy, &environment.home, &copy)?
        }
        Ledger::Postgres(_) => {
            // A backup is one file, with no log beside it, so the rows go by way of another ledger.
            let (_folder, filled) = copy::draft_in(&copy)?;
            let copied = copy::between_stores(
                &ledger,
                &Ledger::in_home(&filled, TIMEOUT)?,
                &copy,
                false,
                &|_, _, _| {},
            )?;
            Sqlite::open(&filled, TIMEOUT)?.copy_to(&copy.ledger)?;
            copied
        }
    };
    std::fs::rename(&copy.root, &folder).map_err(failed)?;
    Ok(copied)
}

pub fn restore(environment: &Environment, folder: &Path, force: bool) -> Result<Copied> {
    let home = &environment.home;
    let backup = Home::at(folder.into());
    if !backup.ledger.is_file() {
        return Code::NotFound.refuse(
            format!("{} is no backup.", folder.display()),
            "Name a folder that `hcx backup` made.",
        );
    }
    if environment.database.is_none() {
        require_room(home, force)?;
    }
    // Opening an older backup upgrades it, so a copy is opened and the original is left alone.
    let (_folder, draft) = copy::draft_in(home)?;
    let draft = Home {
        artifacts: backup.artifacts.clone(),
        ..draft
    };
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
        .and_then(|it| it.require_sound().map(|()| it))
        .map_err(of_backup)?;
    let withdrawn = withdrawals::withdraw_again(environment, &draft)?;
    let copied = if environment.database.is_some() {
        replace_database(environment, &ledger.into(), force, &|_, _, _| {})?
    } else {
        let copied = copy::verify_and_copy_files(&draft, &backup, home)?;
        Copied {
            kept: ledger.restore_to(home)?,
            ..copied
        }
    };
    Ok(Copied {
        withdrawn,
        ..copied
    })
}

pub fn require_room(home: &Home, force: bool) -> Result<()> {
    if force || !home.ledger.exists() {
        return Ok(());
    }
    Code::Conflict.refuse(
        format!("There is a ledger at {}.", home.ledger.display()),
        "Pass --force to replace it. It is kept beside the new one.",
    )
}

/// Copies `source` into the environment's database. With `force`, a ledger that is there already is first backed up.
pub fn replace_database(
    environment: &Environment,
    source: &Ledger,
    force: bool,
    progress: Progress,
) -> Result<Copied> {
    let home = &environment.home;
    let target = Ledger::open(environment, TIMEOUT)?;
    let mut kept = None;
    if force && target.read(&Scope::NONE, |tx| tx.is_in_use())? {
        let mut names = (1..).map(|number| home.root.join(format!("database.aside-{number}")));
        backup(
            environment,
            kept.insert(names.find(|name| !name.exists()).unwrap_or_default()),
        )?;
    }
    Ok(Copied {
        kept,
        ..copy::between_stores(source, &target, home, force, progress)?
    })
}
