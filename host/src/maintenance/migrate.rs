//! Moves a home's ledger into the environment's database, or back. The source is left as it is.

use super::copy::Copied;
use super::{TIMEOUT, backup, copy, open_existing, withdrawals};
use crate::config::Environment;
use crate::domain::{Result, Scope};
use crate::store::{ChainHead, Ledger, Progress, Sqlite};

pub fn migrate_to(environment: &Environment, force: bool, progress: Progress) -> Result<Copied> {
    let source = open_existing(&Environment::at(environment.home.clone()))?;
    let heads = source.read(&Scope::NONE, |tx| tx.chain_heads())?;
    let (Ledger::Sqlite(sqlite), true) = (&source, force) else {
        let copied = backup::replace_database(environment, &source, force, progress)?;
        return warn_of_later_writes(&source, &heads, copied);
    };
    // This ledger may be older than the one that it replaces.
    let (_folder, draft) = copy::draft_in(&environment.home)?;
    sqlite.copy_to(&draft.ledger)?;
    let withdrawn = withdrawals::withdraw_again(environment, &draft)?;
    let copied = backup::replace_database(
        environment,
        &Ledger::in_home(&draft, TIMEOUT)?,
        force,
        progress,
    )?;
    warn_of_later_writes(
        &source,
        &heads,
        Copied {
            withdrawn,
            ..copied
        },
    )
}

pub fn migrate_from(environment: &Environment, force: bool, progress: Progress) -> Result<Copied> {
    let home = &environment.home;
    backup::require_room(home, force)?;
    let source = open_existing(environment)?;
    let (_folder, draft) = copy::draft_in(home)?;
    let copied = copy::between_stores(
        &source,
        &Ledger::in_home(&draft, TIMEOUT)?,
        home,
        false,
        progress,
    )?;
    let withdrawn = withdrawals::withdraw_again(&Environment::at(home.clone()), &draft)?;
    let kept = Sqlite::open(&draft, TIMEOUT)?.restore_to(home)?;
    warn_of_later_writes(
        &source,
        &copied.chains.clone(),
        Copied {
            kept,
            withdrawn,
            ..copied
        },
    )
}

fn warn_of_later_writes(
    source: &Ledger,
    heads: &[ChainHead],
    mut copied: Copied,
) -> Result<Copied> {
    if source.read(&Scope::NONE, |tx| tx.chain_heads())? != heads {
        copied.warnings.push(
            "The ledger was written to during the copy, which lacks those writes. Stop its servers, and run this again with --force.".into(),
        );
    }
    Ok(copied)
}
