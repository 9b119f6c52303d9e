//! Missions: opening and closing them, splitting them into tasks, and putting agents to work on those.

pub mod allocate;
pub mod claim;
pub mod control;
pub mod direct;
pub mod hooks;
pub mod recovery;
mod refusals;
pub mod report;
pub mod spawn_gates;
mod specs;
pub mod status;
pub mod summary;
pub mod timeline;
pub mod writes;
