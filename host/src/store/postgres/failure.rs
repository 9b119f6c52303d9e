//! What the driver's errors mean to hcx's callers.

use std::error::Error as _;

use tokio_postgres::error::SqlState;

use crate::domain::{Code, Error};
use crate::os::lock;

pub enum Failure {
    /// The database refused a statement, and the connection is still good.
    Refused(Error),
    /// The connection is gone, for this cause. What was sent on it may or may not have been run.
    Lost(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(cause: tokio_postgres::Error) -> Self {
        const CONTENDED: [SqlState; 3] = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
        ];
        let Some(refusal) = cause.as_db_error() else {
            return Self::Lost(describe(&cause));
        };
        // After a failover the old primary may still answer, but only to reads. A new connection finds the new one.
        if refusal.severity() != "ERROR" || *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION {
            return Self::Lost(describe(&cause));
        }
        if CONTENDED.contains(refusal.code()) {
            return lock::busy().into();
        }
        let message = format!("The database failed: {}.", refusal.message());
        Code::StorageError
            .error(
                message,
                "Its administrator can check its log, its free space and hcx's rights.",
            )
            .into()
    }
}

/// An outage is `busy`, which clients answer by trying again, and then as they do when a server is down.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error,
            Failure::Lost(cause) => {
                // Anyone who can reach a server may be shown this, so the cause goes only to the log.
                tracing::info!("the database is unavailable: {cause}");
                Code::Busy.error(
                    "The team's database is unavailable.",
                    "Try again. A write may have been applied, so give it the same request_id.",
                )
            }
        }
    }
}

/// The driver's own text names only the kind of error, and leaves the cause to its source.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
