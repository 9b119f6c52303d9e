//! Where a thread stands with one of the things that can stop it.

use crate::domain::{Notice, StopCause, Timestamp};
use crate::policy::Warning;

pub enum Standing {
    Go,
    /// It may go on, and the person should know something.
    Warn(Notice),
    /// It is halted, when and as [`StopCause::timing`] says.
    Stop(Stop),
    /// Its calls that spend are denied, but it is never halted. A limit's policy has failed, which says nothing about the limit.
    Deny(Stop),
}

pub struct Stop {
    pub cause: StopCause,
    /// One sentence, for a model and a person alike.
    pub reason: String,
    /// When the cause ends by itself.
    pub until: Option<Timestamp>,
}

impl Stop {
    pub fn new(cause: StopCause, reason: impl Into<String>) -> Self {
        Self {
            cause,
            reason: reason.into(),
            until: None,
        }
    }
}

pub fn notice_of_warning(warning: &Warning) -> Notice {
    Notice::new(&warning.source, first_sentence(&warning.message))
}

/// A policy's message states the fact first. What follows is advice for a model, which a person has no use for.
pub fn first_sentence(message: &str) -> String {
    message
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim()
        .into()
}
