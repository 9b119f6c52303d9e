//! Finds out whether a pooler shares the database's sessions among its clients.
//!
//! hcx keeps settings, prepared statements and a `LISTEN` in its sessions. Such a pooler would lose them, or pass them on to others.

use super::address::Database;
use super::failure::Failure;
use super::session::Session;
use crate::domain::Code;

/// It changes nothing in any session. In this order, a pooler that reuses its latest session and one that rotates them both show.
pub fn require_own_session(session: &Session, database: &Database) -> Result<(), Failure> {
    // A role may be allowed only one connection, and then there is nobody to share with.
    let Ok(other) = Session::untouched(database, session.limit) else {
        return Ok(());
    };
    let mut processes = Vec::new();
    for asked in [session, session, &other, &other, session] {
        processes.push(asked.text_of("SELECT pg_backend_pid()")?);
    }
    if matches!(&processes[..], [a, b, c, d, e] if a == b && b == e && c == d && a != c) {
        return Ok(());
    }
    Code::StorageError.refuse(
        format!("The database {database} is behind a pooler in transaction mode, such as PgBouncer, and hcx needs sessions of its own."),
        "Use the database's direct address, or a pool in session mode.",
    )
}
