//! The accounts of a session and of the day, which pay for every thread's responses.

use crate::domain::{
    CallFingerprint, Period, Quota, Response, Result, Spending, Tally, ThreadId, TokenName,
};
use crate::engine::Context;
use crate::os::clock;

pub struct Tallies {
    pub session: Tally,
    pub day: Tally,
    pub quota: Quota,
}

/// The id of today's tally. On a team's server each token has its own.
pub fn today(cx: &Context, token: Option<&TokenName>) -> String {
    let (date, _) = clock::local_day(cx.now);
    token.map_or(date.clone(), |token| format!("{date}@{token}"))
}

impl Tallies {
    pub fn load(cx: &Context, session: &ThreadId) -> Result<Self> {
        let token = cx.request.token_name();
        let load = |period, id| -> Result<Tally> {
            let mut tally = cx.tx.tally(period, id)?;
            tally.account.limit = cx.settings.session_limits.of(period);
            tally.scope = cx.request.scope.clone();
            tally.updated_at = cx.now;
            Ok(tally)
        };
        Ok(Self {
            session: load(Period::Session, session.to_string())?,
            day: load(Period::Day, today(cx, token))?,
            quota: cx.tx.quota(token)?,
        })
    }

    pub fn charge(&mut self, cx: &Context, model: &str, response: &Response) {
        let mut spent = Spending::default();
        spent.add(response);
        let price = cx.settings.session_limits.prices.get(model);
        spent.cost_micro_usd = price.map(|price| price.micro_usd(spent));
        self.session.account.recharge(Spending::default(), spent);
        // A resumed session can bring responses from earlier days.
        if response.at.is_none_or(|at| clock::local_day(at).1 > cx.now) {
            self.day.account.recharge(Spending::default(), spent);
        }
    }

    pub fn count_spawn(&mut self, call: Option<CallFingerprint>) {
        self.session.count_spawn(call);
        self.day.count_spawn(call);
    }

    pub fn save(&self, cx: &Context) -> Result<()> {
        cx.tx.save_tally(&self.session)?;
        cx.tx.save_tally(&self.day)?;
        if self.quota.is_empty() {
            return Ok(());
        }
        cx.tx
            .save_quota(cx.request.token_name(), &self.quota, cx.now)
    }
}
