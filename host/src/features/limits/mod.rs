//! Limits: measuring what agents spend, and asking the budget policies whether they may spend more.

pub mod accounts;
pub mod budgets;
pub mod holds;
pub mod hooks;
pub mod loops;
pub mod metering;
pub mod notices;
pub mod overview;
mod reading;
pub mod sessions;
pub mod spending;
pub mod stops;
pub mod uncounted;
pub mod usage;
mod usage_limit;
