//! Work on a home as a whole, which a person does on the machine that holds it: backups, clean-up,
//! doctor and the history of usage.

mod backup;
pub mod doctor;
mod gc;
pub mod sessions;

use std::time::Duration;

use crate::config::Home;
use crate::domain::{Code, Result, Scope};
use crate::store::Ledger;

pub use backup::{backup, restore};
pub use gc::collect_garbage;

const TIMEOUT: Duration = Duration::from_secs(60);

fn open_existing(home: &Home) -> Result<Ledger> {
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
    home: &Home,
    scope: Option<&Scope>,
    emit: impl FnMut(serde_json::Value) -> Result<()>,
) -> Result<()> {
    open_existing(home)?.read(scope.unwrap_or(&Scope::NONE), |tx| {
        tx.export(scope.is_none(), emit)
    })
}
