//! Running checks on this machine, for a mission, for a turn or for the person.

pub mod launch;
pub mod runner;
pub mod step;
pub mod variables;
pub mod verdicts;
