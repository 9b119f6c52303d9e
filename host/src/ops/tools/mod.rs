//! The ledger's tools.

pub mod allocate;
pub mod artifacts;
pub mod budgets;
pub mod claim;
pub mod missions;
pub mod recovery;
pub mod review;
pub mod submit;
pub mod supersede;
pub mod tasks;
