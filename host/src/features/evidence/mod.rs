//! Evidence: submitting a result, checking it, and judging it.

pub mod accept;
pub mod change_gate;
pub mod closing_checks;
pub mod diff;
mod referral;
pub mod revert;
pub mod review;
pub mod review_gate;
pub mod run_checks;
pub mod submit;
pub mod upload;
pub mod verify;
