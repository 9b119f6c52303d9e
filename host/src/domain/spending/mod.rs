//! What is spent, the limits on it, and what happens at one.

pub mod accounts;
pub mod activity;
pub mod amounts;
pub mod budget;
pub mod halt;
pub mod meter;
pub mod price;
pub mod quota;
pub mod session;
