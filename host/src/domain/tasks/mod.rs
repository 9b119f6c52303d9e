//! Missions, their tasks, and how those move.

pub mod duty;
pub mod graph;
pub mod mission;
pub mod questions;
pub mod spawn;
pub mod subtree;
pub mod task;
pub mod transition;
