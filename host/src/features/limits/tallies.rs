//! The accounts of a session, and of the day, the week and the month. They pay for every thread's responses.

use crate::domain::{
    CallFingerprint, Period, Quota, Response, Result, Spending, Tally, ThreadId, TokenName,
};
use crate::engine::Context;
use crate::os::clock;

pub struct Tallies {
    /// In the order of [`Period::ALL`].
    pub periods: Vec<Tally>,
    pub quota: Quota,
}

/// The id of the present day, week or month. On a team's server each token has its own.
pub fn present(cx: &Context, period: Period, token: Option<&TokenName>) -> String {
    let (name, _) = clock::local_period(period, cx.now);
    token.map_or(name.clone(), |token| format!("{name}@{token}"))
}

/// Puts a tally under the limits that this project has now.
pub fn under_settings(cx: &Context, mut tally: Tally) -> Tally {
    let limits = &cx.settings.session_limits;
    tally.account.limit = limits.of(tally.period);
    tally.surcharge = limits
        .projects_prices
        .as_ref()
        .and(tally.surcharges.get(&cx.request.scope.0))
        .copied()
        .unwrap_or(0);
    tally
}

impl Tallies {
    pub fn load(cx: &Context, session: &ThreadId) -> Result<Self> {
        let token = cx.request.token_name();
        let load = |period| -> Result<Tally> {
            let id = if period == Period::Session {
                session.to_string()
            } else {
                present(cx, period, token)
            };
            let mut tally = under_settings(cx, cx.tx.tally(period, id)?);
            (tally.scope, tally.updated_at) = (cx.request.scope.clone(), cx.now);
            Ok(tally)
        };
        Ok(Self {
            periods: Period::ALL.into_iter().map(load).collect::<Result<_>>()?,
            quota: cx.tx.quota(token)?,
        })
    }

    pub fn is_of(&self, session: Option<&ThreadId>) -> bool {
        self.periods.first().map(|it| it.id.clone()) == session.map(ToString::to_string)
    }

    pub fn charge(&mut self, cx: &Context, model: &str, response: &Response) {
        let limits = &cx.settings.session_limits;
        let spent = limits.prices.spending(model, response);
        let surcharge = limits.projects_prices.as_ref().map(|prices| {
            (prices.spending(model, response).cost() as i64).saturating_sub(spent.cost() as i64)
        });
        // A resumed session can bring responses from earlier days.
        let covers = |tally: &&mut Tally| {
            tally.period == Period::Session
                || response
                    .at
                    .is_none_or(|at| clock::local_period(tally.period, at).1 > cx.now)
        };
        for tally in self.periods.iter_mut().filter(covers) {
            tally.account.recharge(Spending::default(), spent);
            if let Some(more) = surcharge {
                tally.surcharge = tally.surcharge.saturating_add(more);
                tally
                    .surcharges
                    .insert(cx.request.scope.0.clone(), tally.surcharge);
            }
            if tally.period == Period::Day {
                tally.add_share(model, spent, response.is_wasted);
            }
        }
    }

    pub fn count_spawn(&mut self, call: Option<CallFingerprint>) {
        self.periods
            .iter_mut()
            .for_each(|tally| tally.count_spawn(call));
    }

    pub fn save(&self, cx: &Context) -> Result<()> {
        self.periods
            .iter()
            .try_for_each(|tally| cx.tx.save_tally(tally))?;
        if self.quota.is_empty() {
            return Ok(());
        }
        cx.tx
            .save_quota(cx.request.token_name(), &self.quota, cx.now)
    }
}
