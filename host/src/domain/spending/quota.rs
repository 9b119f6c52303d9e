//! The windows of a subscription's quota, as Codex reports them with its responses.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::domain::Timestamp;

/// Two readings of one window can differ by this much in when they say that it resets.
const RESET_JITTER_SECONDS: u32 = 300;
const MAX_WINDOWS: usize = 16;
const UNITS: [(char, u32); 3] = [('d', 1_440), ('h', 60), ('m', 1)];

/// A window is known by its length in minutes, which is written as `5h` or `7d`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    SerializeDisplay,
    DeserializeFromStr,
    JsonSchema,
)]
#[schemars(with = "String")]
pub struct WindowLength(pub u32);

impl FromStr for WindowLength {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minutes = UNITS.iter().find_map(|&(unit, minutes)| {
            text.strip_suffix(unit)?
                .parse::<u32>()
                .ok()?
                .checked_mul(minutes)
        });
        minutes
            .map(Self)
            .ok_or("expected a window's length, such as 5h or 7d")
    }
}

impl std::fmt::Display for WindowLength {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (unit, minutes) = UNITS
            .into_iter()
            .find(|(_, minutes)| self.0.is_multiple_of(*minutes))
            .unwrap_or(UNITS[2]);
        write!(f, "{}{unit}", self.0 / minutes)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuotaWindow {
    /// Codex's name for the quota. Some models have one of their own, with windows of the same lengths.
    pub quota: String,
    pub length: WindowLength,
    pub used_percent: f64,
    /// None if the service did not say.
    pub resets_at: Option<Timestamp>,
    pub read_at: Timestamp,
}

impl QuotaWindow {
    /// When this reading stops being true. A window with no stated reset has ended after its own length at the latest.
    pub fn ends_at(&self) -> Timestamp {
        self.resets_at
            .unwrap_or(self.read_at.plus_seconds(self.length.0.saturating_mul(60)))
    }

    /// Whether this reading is of a later window than `other` is.
    fn follows(&self, other: &Self) -> bool {
        let has_ended = other.ends_at() <= self.read_at && other.ends_at() < self.ends_at();
        has_ended
            || self
                .resets_at
                .zip(other.resets_at)
                .is_some_and(|(own, others)| own > others.plus_seconds(RESET_JITTER_SECONDS))
    }
}

/// The best knowledge of each window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota(Vec<QuotaWindow>);

impl Quota {
    /// Adds a reading. Codex writes one down only after the response's tools have ended, so a line that comes later can
    /// hold an older figure. Within one window, use only grows, and so the highest figure is the newest.
    pub fn observe(&mut self, reading: QuotaWindow) {
        let has_room = self.0.len() < MAX_WINDOWS;
        match self
            .0
            .iter_mut()
            .find(|it| (&it.quota, it.length) == (&reading.quota, reading.length))
        {
            Some(known) if reading.follows(known) => *known = reading,
            Some(known) if known.follows(&reading) || reading.ends_at() <= reading.read_at => {}
            Some(known) if reading.used_percent > known.used_percent => *known = reading,
            None if has_room => self.0.push(reading),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for window in &other.0 {
            self.observe(window.clone());
        }
    }

    /// The windows that have not reset yet.
    pub fn current(&self, now: Timestamp) -> impl Iterator<Item = &QuotaWindow> {
        self.0.iter().filter(move |window| window.ends_at() > now)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// When the last of the windows that are used up resets.
    pub fn available_at(&self) -> Option<Timestamp> {
        self.0
            .iter()
            .filter(|it| it.used_percent >= 100.0)
            .filter_map(|it| it.resets_at)
            .max()
    }
}

/// The service has refused a request because the subscription is used up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageLimit {
    pub since: Timestamp,
    pub resets_at: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_figure_wins_in_whatever_order_it_is_read() {
        // Each reading is its percent, the second at which the window resets, and the second at which it was written.
        type Reading = (u8, Option<i64>, i64);
        let cases: [(&[Reading], i64, Option<u8>); 8] = [
            (&[(50, Some(1_000), 1), (86, Some(1_000), 2)], 3, Some(86)),
            (&[(86, Some(1_000), 1), (22, Some(1_003), 2)], 3, Some(86)),
            (&[(86, Some(1_000), 1)], 1_000, None),
            (&[(86, Some(10), 1), (2, Some(20), 11)], 12, Some(2)),
            (&[(2, Some(20), 11), (86, Some(10), 12)], 13, Some(2)),
            // The service may reset a window early.
            (
                &[
                    (86, Some(1_000), 1),
                    (2, Some(18_000), 2),
                    (87, Some(1_000), 3),
                ],
                4,
                Some(2),
            ),
            (&[(86, None, 1), (22, None, 2)], 3, Some(86)),
            (&[(86, None, 1)], 18_001, None),
        ];
        for (readings, now, expected) in cases {
            let at = |second: i64| Timestamp(second * 1000);
            let mut quota = Quota::default();
            for &(percent, resets, read) in readings {
                quota.observe(QuotaWindow {
                    quota: "codex".into(),
                    length: WindowLength(300),
                    used_percent: percent.into(),
                    resets_at: resets.map(at),
                    read_at: at(read),
                });
            }
            assert_eq!(
                quota
                    .current(at(now))
                    .next()
                    .map(|it| it.used_percent as u8),
                expected,
                "{readings:?} at {now}"
            );
        }
    }
}
