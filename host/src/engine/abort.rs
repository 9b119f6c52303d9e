//! The ways in which an operation can end without a reply.

use std::time::Duration;

use crate::domain::{BusName, Error, Result};
use crate::protocol::queries::ClientQuery;

/// The error type of every function that may call `Context::need`.
#[derive(Debug, derive_more::From)]
pub enum Abort {
    Error(Error),
    /// The client must answer this first. Nothing is written, and the operation then starts again from the top.
    NeedsQuery(Box<ClientQuery>),
    /// It has nothing to do until mail comes. Whoever runs the request sleeps, and then starts it again from the top.
    AwaitsMail(MailWait),
}

#[derive(Debug)]
pub struct MailWait {
    pub name: BusName,
    /// The request is started again after this long, even with no mail.
    pub at_most: Duration,
}

impl From<serde_json::Error> for Abort {
    #[track_caller]
    fn from(cause: serde_json::Error) -> Self {
        Self::Error(Error::from(cause))
    }
}

/// For a caller that handles errors itself. A query can only be passed on, so `catch(outcome)?` leaves just the error.
pub fn catch<T>(outcome: Result<T, Abort>) -> Result<Result<T>, Abort> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Abort::Error(error)) => Ok(Err(error)),
        Err(query) => Err(query),
    }
}
