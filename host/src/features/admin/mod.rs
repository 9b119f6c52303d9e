//! Administration: tokens, the audit log and the policies' decisions. Models are not offered these operations.

pub mod about;
pub mod audit;
pub mod decisions;
pub mod policies;
pub mod tokens;
