//! Tasks: who may act on one, how it moves, and how it is shown.
//!
//! The other features build on this one.

pub mod authority;
pub mod briefs;
pub mod effort;
pub mod leases;
pub mod lifecycle;
pub mod names;
pub mod notices;
pub mod roles;
pub mod steps;
pub mod supersede;
pub mod views;
