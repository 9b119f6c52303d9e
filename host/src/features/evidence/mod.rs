//! Evidence: submitting a result, checking it, and judging it.

pub mod accepting;
pub mod change_gate;
pub mod checking;
pub mod closing;
pub mod gate;
pub mod inspecting;
pub mod judging;
mod referral;
pub mod reverting;
pub mod review;
pub mod storing;
pub mod submit;
