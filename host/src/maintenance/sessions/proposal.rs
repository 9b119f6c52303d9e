//! Limits that leave room for the way this person has been working, and still stop a runaway.

use serde::Serialize;

use super::report::{Report, Share};

/// Fewer sessions than this say too little.
const MIN_SESSIONS: usize = 3;

#[derive(Serialize)]
pub struct Proposal {
    pub session_usd: f64,
    pub day_usd: f64,
    pub sessions: usize,
    pub days: usize,
    pub dearest_session_usd: f64,
    pub dearest_day_usd: f64,
}

impl Proposal {
    pub const DAYS: u32 = 30;

    /// Each is twice what nineteen in twenty have stayed under, so that one earlier runaway does not set the bar.
    pub fn of(report: &Report) -> Option<Self> {
        let sorted = |shares: &[Share]| {
            let mut costs = Vec::from_iter(shares.iter().map(|it| it.figures.cost_usd));
            costs.sort_by(f64::total_cmp);
            costs
        };
        let (sessions, days) = (sorted(&report.by_session), sorted(&report.by_day));
        let limit = |costs: &[f64]| {
            Some(rounded_up(
                2.0 * costs.get((costs.len() * 19).div_ceil(20).checked_sub(1)?)?,
            ))
        };
        let session_usd = limit(&sessions).filter(|_| sessions.len() >= MIN_SESSIONS)?;
        Some(Self {
            session_usd,
            day_usd: limit(&days)?.max(session_usd),
            sessions: sessions.len(),
            days: days.len(),
            dearest_session_usd: *sessions.last()?,
            dearest_day_usd: *days.last()?,
        })
    }
}

/// To whole dollars, and to one digit and a half: 7, 15, 20, 250.
fn rounded_up(usd: f64) -> f64 {
    let step = (10f64.powf(usd.max(1.0).log10().floor()) / 2.0).max(1.0);
    (usd.max(1.0) / step).ceil() * step
}
