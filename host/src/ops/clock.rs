//! The time of a transaction, and what a jump of the wall clock means for leases.

use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

use super::context::Context;
use super::gather::liveness;
use crate::domain::{Result, Timestamp};

/// A smaller change is drift.
const JUMP_MS: u64 = 30_000;

pub enum Clock {
    Real,
    Scripted(Box<dyn Fn() -> Timestamp>),
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::Real => {
                Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64))
            }
            Self::Scripted(now) => now(),
        }
    }
}

impl Context<'_> {
    /// When the clock is set, or the machine has slept, each lease keeps the time that it had left.
    pub fn follow_clock(&self) -> Result<()> {
        let steady = clock_gettime(ClockId::Monotonic);
        let lead = self.now.0 - steady.tv_sec * 1000 - steady.tv_nsec / 1_000_000;
        let jump = lead.saturating_sub(self.tx.clock_lead);
        let has_jumped = matches!(self.call.service.clock, Clock::Real) && jump.unsigned_abs() > JUMP_MS;
        if has_jumped && self.tx.set_clock_lead(&liveness::boot(), lead)? {
            for mut task in self.tx.overdue_leases(Timestamp(i64::MAX))? {
                task.shift_lease(jump);
                self.tx.touch_task(&task)?;
            }
        }
        Ok(())
    }
}
