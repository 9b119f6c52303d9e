//! The wall clock, and a clock that neither jumps nor runs while the machine sleeps.

use std::time::SystemTime;

use crate::domain::Timestamp;

/// The time since boot, without the time asleep.
#[cfg(not(target_os = "macos"))]
pub fn awake_ms() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

/// The time since boot, without the time asleep. The monotonic clock of macOS runs on during sleep.
#[cfg(target_os = "macos")]
pub fn awake_ms() -> i64 {
    let clock = nix::time::ClockId::from_raw(nix::libc::CLOCK_UPTIME_RAW);
    clock
        .now()
        .map_or(0, |time| time.tv_sec() * 1000 + time.tv_nsec() / 1_000_000)
}

pub fn now() -> Timestamp {
    Timestamp(now_microseconds() / 1000)
}

/// Microseconds since the Unix epoch. A clock that is set before 1970 reads as 0.
pub fn now_microseconds() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_micros() as i64)
}

/// The date at `time` in this machine's time zone, such as `2026-03-01`, and the midnight that ends it.
pub fn local_day(time: Timestamp) -> (String, Timestamp) {
    let local = jiff::Timestamp::from_millisecond(time.0)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    let midnight = local
        .tomorrow()
        .and_then(|tomorrow| tomorrow.start_of_day());
    (
        local.date().to_string(),
        Timestamp(midnight.map_or(i64::MAX, |it| it.timestamp().as_millisecond())),
    )
}
