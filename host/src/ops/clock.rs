//! The time of a transaction, and what a jump of the wall clock means for leases.

use std::time::SystemTime;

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
            Self::Real => Timestamp(
                SystemTime::UNIX_EPOCH
                    .elapsed()
                    .map_or(0, |since| since.as_millis() as i64),
            ),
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

/// The time since boot, without the time asleep.
#[cfg(not(target_os = "macos"))]
fn awake_ms() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

/// The time since boot, without the time asleep. The monotonic clock of macOS runs on during sleep.
#[cfg(target_os = "macos")]
fn awake_ms() -> i64 {
    let clock = nix::time::ClockId::from_raw(nix::libc::CLOCK_UPTIME_RAW);
    clock
        .now()
        .map_or(0, |time| time.tv_sec() * 1000 + time.tv_nsec() / 1_000_000)
}
