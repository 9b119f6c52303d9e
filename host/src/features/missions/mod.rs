//! Missions: opening and closing them, splitting them into tasks, and putting agents to work on those.

pub mod allocate;
pub mod claim;
pub mod control;
pub mod directing;
pub mod hooks;
pub mod recovery;
mod refusals;
pub mod report;
mod specs;
pub mod staffing;
pub mod status;
pub mod summary;
pub mod territory;
pub mod timeline;
