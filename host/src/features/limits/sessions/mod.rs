//! The limits that need no mission: on a session, on a day, and on the subscription's quota.

pub mod hooks;
pub mod tallies;
