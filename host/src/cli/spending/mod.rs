//! The commands about what agents spend.

pub mod budget;
mod history;
pub mod limit_flags;
pub mod proposal;
pub mod usage;
