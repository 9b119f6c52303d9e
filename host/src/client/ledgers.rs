//! The person's operations that concern two ledgers. In team mode, the user's own limits and rules are kept on this machine, and
//! everything else on the server.

use serde_json::{Value, json};

use super::{Client, TypedCall};
use crate::domain::{Caller, Code, ItemId, Period, Result};
use crate::engine::reply::without_nulls;
use crate::features::inbox::list;
use crate::features::inbox::list::Inbox;
use crate::features::inbox::settle::{Settle, Settled};
use crate::features::limits::holds::{Release, Released};
use crate::features::limits::overview::{self, LimitRow, Overview, Raise};
use crate::features::sessions::views;

impl Client {
    pub fn limits(&self, caller: Caller) -> Result<(Overview, Value)> {
        self.ask_both(caller, &overview::List {}, |all, more| {
            all.limits.extend(more.limits);
            all.quota.extend(more.quota);
            all.held.extend(more.held);
            all.released_until = all.released_until.take().or(more.released_until);
        })
    }

    pub fn release(&self, caller: Caller, release: &Release) -> Result<(Released, Value)> {
        self.ask_both(caller, release, |all, more| all.released += more.released)
    }

    pub fn inbox(&self, caller: Caller) -> Result<(Inbox, Value)> {
        self.ask_both(caller, &list::List {}, |all, more| {
            all.items.extend(more.items);
            all.items.sort_by_key(|item| item.kind);
            all.more_candidates += more.more_candidates;
        })
    }

    /// Raises the user's own limit if they have one for this period, and otherwise the server's.
    pub fn raise(&self, caller: Caller, raise: &Raise) -> Result<(LimitRow, Value)> {
        let names_a_token = raise
            .id
            .as_ref()
            .is_some_and(|id| raise.period != Period::Session || id.contains('@'));
        let has_limit = |personal: &Self| {
            !personal
                .machine
                .settings
                .session_limits
                .of(raise.period)
                .is_unlimited()
        };
        match self
            .personal()?
            .filter(|personal| !names_a_token && has_limit(personal))
        {
            // Only the server knows the sessions' short ids.
            Some(personal)
                if let Some(session_id) = raise.id.as_ref().and_then(|id| id.parse().ok()) =>
            {
                let (story, _) = self.ask(caller.clone(), &views::Show { session_id })?;
                personal.ask(
                    caller,
                    &Raise {
                        id: Some(story.session.thread.local().into()),
                        budget: raise.budget.clone(),
                        ..*raise
                    },
                )
            }
            Some(personal) => personal.ask(caller, raise),
            None => self.ask(caller, raise),
        }
    }

    /// A request may be in either ledger.
    pub fn settle(&self, caller: Caller, operation: &Settle) -> Result<(Settled, Value)> {
        let personal = self
            .personal()?
            .filter(|_| matches!(operation.id, ItemId::Request(_)));
        match personal.map(|personal| personal.ask(caller.clone(), operation)) {
            Some(Err(error)) if error.code == Code::NotFound => self.ask(caller, operation),
            Some(outcome) => outcome,
            None => self.ask(caller, operation),
        }
    }

    /// The user's own limits must be within their reach when the server is down, or refuses their token. Its error then
    /// becomes a warning.
    fn ask_both<O: TypedCall>(
        &self,
        caller: Caller,
        operation: &O,
        merge: impl Fn(&mut O::Reply, O::Reply),
    ) -> Result<(O::Reply, Value)> {
        let Some(personal) = self.personal()? else {
            return self.ask(caller, operation);
        };
        let (mut all, _) = personal.ask(caller.clone(), operation)?;
        let failure = self
            .ask(caller, operation)
            .map(|(more, _)| merge(&mut all, more))
            .err();
        let mut reply = without_nulls(json!(all));
        if let Some(error) = failure {
            reply["warnings"] = json!([format!("This covers only your own limits. {error}")]);
        }
        Ok((all, reply))
    }
}
