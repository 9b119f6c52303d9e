//! The commands about what agents spend.

pub mod budget;
pub mod limit_flags;
pub mod usage;
