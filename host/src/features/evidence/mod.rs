//! Evidence: submitting a result, checking it, judging it, and the artifacts that it rests on.

pub mod artifacts;
pub mod gate;
pub mod judging;
pub mod review;
pub mod submit;
