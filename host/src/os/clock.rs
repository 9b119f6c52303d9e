//! The wall clock, and a clock that neither jumps nor runs while the machine sleeps.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use jiff::tz::TimeZone;

use crate::domain::{Period, Timestamp};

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

/// This machine's time zone, as of at most a minute ago.
fn zone() -> TimeZone {
    static LATEST: Mutex<Option<(Instant, TimeZone)>> = Mutex::new(None);
    let read = || {
        // `TimeZone::system` first lists every zone that there is, which would add a tenth to a hook's time.
        let own = || TimeZone::tzif("local", &std::fs::read("/etc/localtime").ok()?).ok();
        let own = std::env::var_os("TZ").is_none().then(own).flatten();
        (Instant::now(), own.unwrap_or_else(TimeZone::system))
    };
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    latest.take_if(|(at, _)| at.elapsed() > Duration::from_secs(60));
    latest.get_or_insert_with(read).1.clone()
}

/// The date at `time` in this machine's time zone, such as `2026-03-01`, and the midnight that ends it.
pub fn local_day(time: Timestamp) -> (String, Timestamp) {
    local_period(Period::Day, time)
}

/// The same for a week from Monday, such as `2026-W09`, or a month, such as `2026-03`.
pub fn local_period(period: Period, time: Timestamp) -> (String, Timestamp) {
    let date = jiff::Timestamp::from_millisecond(time.0)
        .unwrap_or_default()
        .to_zoned_datetime(zone())
        .date();
    let (format, next) = match period {
        Period::Week => ("%G-W%V", date.nth_weekday(1, jiff::civil::Weekday::Monday)),
        Period::Month => ("%Y-%m", date.last_of_month().tomorrow()),
        Period::Day | Period::Session => ("%F", date.tomorrow()),
    };
    (
        date.strftime(format).to_string(),
        next.ok()
            .and_then(midnight_before)
            .unwrap_or(Timestamp(i64::MAX)),
    )
}

/// When a date begins in this machine's time zone.
pub fn midnight_before(date: jiff::civil::Date) -> Option<Timestamp> {
    Some(Timestamp(
        zone().to_timestamp(date.into()).ok()?.as_millisecond(),
    ))
}
