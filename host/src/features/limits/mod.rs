//! Limits: measuring what agents spend, asking the budget policies whether they may spend more, and stopping them.

pub mod accounts;
pub mod budgets;
pub mod holds;
pub mod loops;
pub mod metering;
pub mod overview;
pub mod room;
mod session_limits;
pub mod spending;
pub mod standing;
pub mod stop;
pub mod tallies;
pub mod thread;
pub mod tool_calls;
pub mod uncounted;
pub mod usage;
mod usage_limit;
mod work_limits;
