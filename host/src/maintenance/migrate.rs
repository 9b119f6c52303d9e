//! Moves a home's ledger into the environment's database, or back. The source is left as it is.

use super::copying::{self, Copied};
use super::{TIMEOUT, backup, open_existing};
use crate::config::Environment;
use crate::domain::{Result, Scope};
use crate::store::{Ledger, Progress, Sqlite};

pub fn migrate_to(environment: &Environment, force: bool, progress: Progress) -> Result<Copied> {
    let source = open_existing(&Environment::at(environment.home.clone()))?;
    let copied = backup::replace_database(environment, &source, force, progress)?;
    warn_of_later_writes(&source, copied)
}

pub fn migrate_from(environment: &Environment, force: bool, progress: Progress) -> Result<Copied> {
    let home = &environment.home;
    backup::require_room(home, force)?;
    let source = open_existing(environment)?;
    let (_folder, draft) = copying::draft_in(home)?;
    let copied = copying::between_stores(
        &source,
        &Ledger::in_home(&draft, TIMEOUT)?,
        home,
        false,
        progress,
    )?;
    let kept = Sqlite::open(&draft, TIMEOUT)?.restore_to(home)?;
    warn_of_later_writes(&source, Copied { kept, ..copied })
}

fn warn_of_later_writes(source: &Ledger, mut copied: Copied) -> Result<Copied> {
    if source.read(&Scope::NONE, |tx| tx.chain_heads())? != copied.chains {
        copied.warnings.push(
            "The ledger was written to during the copy, which lacks those writes. Stop its servers, and run this again with --force.".into(),
        );
    }
    Ok(copied)
}
