//! The windows of a subscription's quota, as Codex reports them with its responses.

use std::collections::BTreeSet;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::domain::Timestamp;

/// Two readings of one window can differ by this much in when they say that it resets.
const RESET_JITTER_SECONDS: u32 = 300;
/// Figures that are read within this time of each other may have been sent in either order.
const REORDERING_SECONDS: u32 = 600;
const MAX_WINDOWS: usize = 32;
const MAX_MODELS: usize = 32;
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

impl WindowLength {
    /// The service rounds, so that five hours can come as 299 minutes.
    pub fn nearest(minutes: u32) -> Self {
        let whole_hours = minutes.saturating_add(30) / 60 * 60;
        Self(if whole_hours > 0 && whole_hours.abs_diff(minutes) <= 2 {
            whole_hours
        } else {
            minutes
        })
    }
}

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
            .map(Self::nearest)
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
    /// Whose it is, as a short digest.
    #[serde(default)]
    pub account: Option<String>,
    /// The models that are known to draw on it.
    #[serde(default)]
    pub models: BTreeSet<String>,
    pub length: WindowLength,
    pub used_percent: f64,
    /// None if the service did not say.
    pub resets_at: Option<Timestamp>,
    pub read_at: Timestamp,
}

impl QuotaWindow {
    /// The quota of every model that has none of its own.
    pub const MAIN: &str = "codex";

    /// When it would be used up at its pace so far, if that is before it resets.
    pub fn runs_out_at(&self) -> Option<Timestamp> {
        let (end, length) = (self.resets_at?.0, i64::from(self.length.0) * 60_000);
        let elapsed = self
            .read_at
            .0
            .saturating_sub(end.saturating_sub(length))
            .clamp(0, length);
        // The first minutes of a window say little of its pace.
        let needed = elapsed as f64 * 100.0 / self.used_percent.min(100.0);
        (elapsed >= length / 50 && needed < length as f64)
            .then(|| Timestamp(end.saturating_sub(length) + needed as i64))
    }

    /// When this reading stops being true. A window with no stated reset has ended after its own length at the latest.
    pub fn ends_at(&self) -> Timestamp {
        self.resets_at
            .unwrap_or(self.read_at.plus_seconds(self.length.0.saturating_mul(60)))
    }

    /// Within one window use only grows, so of two readings at about the same time the higher is the newer.
    fn replaces(&self, known: &Self) -> bool {
        let is_same_window = match (self.resets_at, known.resets_at) {
            (Some(own), Some(others)) => {
                own.0.abs_diff(others.0) <= u64::from(RESET_JITTER_SECONDS) * 1000
            }
            _ => true,
        };
        let has_ended = |one: &Self, at| one.ends_at() <= at;
        if has_ended(self, self.read_at.max(known.read_at)) {
            return false;
        }
        let are_close =
            self.read_at.0.abs_diff(known.read_at.0) <= u64::from(REORDERING_SECONDS) * 1000;
        if is_same_window && are_close && !has_ended(known, self.read_at) {
            self.used_percent > known.used_percent
        } else {
            self.read_at >= known.read_at
        }
    }
}

/// The best knowledge of each window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota(Vec<QuotaWindow>);

impl Quota {
    /// Adds a reading. They may come in any order.
    pub fn observe(&mut self, reading: QuotaWindow) {
        self.put(reading, QuotaWindow::replaces);
    }

    /// Takes over what the service has just said, when it was asked.
    pub fn refresh(&mut self, answer: &Self) {
        answer
            .0
            .iter()
            .for_each(|window| self.put(window.clone(), |_, _| true));
    }

    fn put(&mut self, mut reading: QuotaWindow, replaces: fn(&QuotaWindow, &QuotaWindow) -> bool) {
        let Some(known) = self.0.iter_mut().find(|it| {
            (&it.account, &it.quota, it.length)
                == (&reading.account, &reading.quota, reading.length)
        }) else {
            if self.0.len() >= MAX_WINDOWS {
                self.0.sort_by_key(|it| it.read_at);
                self.0.remove(0);
            }
            return self.0.push(reading);
        };
        if known.models.len() < MAX_MODELS {
            known.models.append(&mut reading.models);
        }
        if replaces(&reading, known) {
            *known = QuotaWindow {
                models: std::mem::take(&mut known.models),
                ..reading
            };
        }
    }

    /// Gives the readings that have no account to this one, or drops them if it is not known.
    pub fn attribute_to(&mut self, account: Option<&String>) {
        for mut window in std::mem::take(&mut self.0) {
            window.account = window.account.or_else(|| account.cloned());
            if window.account.is_some() {
                self.observe(window);
            }
        }
    }

    /// The current windows that a thread draws on. If its account is not known, it is taken to be the one last heard of.
    pub fn drawn_on(
        &self,
        account: Option<&String>,
        model: Option<&String>,
        now: Timestamp,
    ) -> Vec<&QuotaWindow> {
        let account =
            account.or_else(|| self.0.iter().max_by_key(|it| it.read_at)?.account.as_ref());
        let is_used =
            |window: &QuotaWindow| model.is_some_and(|model| window.models.contains(model));
        let has_its_own = self.0.iter().any(|it| {
            it.account.as_ref() == account && it.quota != QuotaWindow::MAIN && is_used(it)
        });
        self.current(now)
            .filter(|it| {
                it.account.as_ref() == account
                    && (is_used(it) || it.quota == QuotaWindow::MAIN && !has_its_own)
            })
            .collect()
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
        // Each reading is its percent, the second at which the window resets, and the second at which it was read.
        type Reading = (u8, Option<i64>, i64);
        let cases: [(&[Reading], i64, Option<u8>); 10] = [
            (&[(50, Some(1_000), 1), (86, Some(1_000), 2)], 3, Some(86)),
            (&[(86, Some(1_000), 1), (22, Some(1_003), 2)], 3, Some(86)),
            (&[(86, Some(1_000), 1)], 1_000, None),
            (&[(86, Some(10), 1), (2, Some(20), 11)], 12, Some(2)),
            (&[(2, Some(20), 11), (86, Some(10), 12)], 13, Some(2)),
            // The service may reset a window early.
            (
                &[
                    (86, Some(1_000), 1),
                    (2, Some(18_000), 3),
                    (87, Some(1_000), 2),
                ],
                4,
                Some(2),
            ),
            (&[(16, Some(18_000), 1), (92, Some(9_000), 2)], 3, Some(92)),
            (
                &[(86, Some(18_000), 1), (2, Some(18_000), 700)],
                701,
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
                    account: None,
                    models: BTreeSet::new(),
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
