//! The commands about what agents have changed.

pub mod check;
pub mod diff;
pub mod report;
pub mod session_report;
