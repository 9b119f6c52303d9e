//! The operations behind the commands for people. Models are not offered them.

pub mod about;
pub mod audit;
pub mod decisions;
pub mod missions;
pub mod policies;
pub mod status;
pub mod timeline;
pub mod tokens;
pub mod usage;
