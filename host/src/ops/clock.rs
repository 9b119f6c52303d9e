//! The time of a transaction, and what a jump of the wall clock means for leases.

use super::context::Context;
use crate::domain::{Result, Timestamp};
use crate::os::clock::{self, awake_ms};
use crate::os::liveness;

/// A smaller change is drift.
const JUMP_MS: u64 = 30_000;

pub enum Clock {
    Real,
    Scripted(Box<dyn Fn() -> Timestamp>),
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::Real => clock::now(),
            Self::Scripted(now) => now(),
        }
    }
}

impl Context<'_> {
    /// When the clock is set, or the machine has slept, each lease keeps the time that it had left.
    pub fn follow_clock(&self) -> Result<()> {
        let lead = self.now.0 - awake_ms();
        let jump = lead.saturating_sub(self.tx.clock_lead);
        let has_jumped =
            matches!(self.call.service.clock, Clock::Real) && jump.unsigned_abs() > JUMP_MS;
        if has_jumped && self.tx.set_clock_lead(&liveness::boot(), lead)? {
            for mut task in self.tx.overdue_leases(Timestamp(i64::MAX))? {
                task.shift_lease(jump);
                self.tx.touch_task(&task)?;
            }
        }
        Ok(())
    }
}
