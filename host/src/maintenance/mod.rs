//! Work on a home as a whole, which a person does on the machine that holds it: backups, clean-up,
//! doctor and the history of usage.

mod backup;
mod copy;
pub mod doctor;
mod gc;
mod migrate;
pub mod model;
pub mod sessions;
mod withdrawals;

use std::time::Duration;

pub use backup::{backup, restore};
pub use copy::Copied;
pub use gc::{collect_garbage, prune_if_due};
pub use migrate::{migrate_from, migrate_to};

use crate::config::Environment;
use crate::domain::{Code, Result, Scope};
use crate::store::{Database, IfEmpty, Ledger, Postgres};

const TIMEOUT: Duration = Duration::from_secs(60);

fn open_existing(environment: &Environment) -> Result<Ledger> {
    if let Some(url) = &environment.database {
        return Postgres::open(&Database::at(url)?, TIMEOUT, IfEmpty::Refuse).map(Ledger::from);
    }
    let home = &environment.home;
    if !home.ledger.exists() {
        return Code::NotFound.refuse(
            format!("There is no ledger at {}.", home.ledger.display()),
            "Check HCX_HOME.",
        );
    }
    Ledger::in_home(home, TIMEOUT)
}

/// Emits the records of one scope, or of all scopes if `scope` is None, from one snapshot.
pub fn export(
    environment: &Environment,
    scope: Option<&Scope>,
    emit: impl FnMut(serde_json::Value) -> Result<()>,
) -> Result<()> {
    open_existing(environment)?.read(scope.unwrap_or(&Scope::NONE), |tx| {
        tx.export(scope.is_none(), emit)
    })
}
