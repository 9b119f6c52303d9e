//! The commands about memory and handoffs.

pub mod handoff;
pub mod memories;
pub mod model;
