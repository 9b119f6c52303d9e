//! Evidence: submitting a result, checking it, and judging it.

pub mod gate;
pub mod judging;
pub mod review;
pub mod submit;
