//! The operations behind the commands for people. Models are not offered them.

pub mod audit;
pub mod decisions;
pub mod missions;
pub mod status;
pub mod usage;
