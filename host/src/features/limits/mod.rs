//! Limits: measuring what agents spend, and asking the budget policies whether they may spend more.

pub mod accounts;
pub mod budgets;
pub mod hooks;
pub mod metering;
pub mod spending;
pub mod uncounted;
pub mod usage;
