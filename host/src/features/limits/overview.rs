//! Every limit with its use, for `hcx budget`, and raising that of one session or day.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{accounts, holds, tallies};
use crate::domain::{
    Account, AgentId, BudgetPatch, Code, DayShare, EventKind, HaltAction, Period, Quota,
    QuotaWindow, Result, StopCause, Subject, Tally, TaskId, Timestamp, TokenName, WindowLength,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

/// A session is listed for this long after its last response.
const SESSION_LISTED_MS: i64 = 86_400_000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub limits: Vec<LimitRow>,
    pub quota: Vec<QuotaRow>,
    pub held: Vec<HeldRow>,
    pub released_until: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LimitRow {
    /// `session`, `day`, `week`, `month`, `ceiling`, `mission` or `task`.
    pub kind: String,
    /// Absent for a limit that applies to each session, where none has been seen lately.
    pub id: Option<String>,
    pub scope: Option<String>,
    /// For a session, its short id in that scope.
    pub session_id: Option<crate::domain::SessionId>,
    pub limit: BudgetPatch,
    pub used: BudgetPatch,
    /// Whether tokens with no known price are part of the cost.
    pub is_estimate: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QuotaRow {
    pub window: WindowLength,
    /// The host's name for it, if some models have a quota of their own.
    pub quota: Option<String>,
    /// A short digest, if there is more than one account.
    pub account: Option<String>,
    pub limit_percent: Option<u8>,
    /// Absent if Codex has reported nothing since the window last reset.
    pub used_percent: Option<f64>,
    pub resets_at: Option<String>,
    /// Present if it would be used up before then, at its pace so far.
    pub runs_out_at: Option<String>,
}

impl QuotaRow {
    /// The windows that have not reset yet.
    pub fn all(quota: &Quota, limits: &BTreeMap<WindowLength, u8>, now: Timestamp) -> Vec<Self> {
        let row = |window: &QuotaWindow| Self {
            window: window.length,
            quota: Some(window.quota.clone()).filter(|name| name != QuotaWindow::MAIN),
            account: window.account.clone().filter(|_| {
                quota
                    .current(now)
                    .any(|other| other.account != window.account)
            }),
            limit_percent: limits.get(&window.length).copied(),
            used_percent: Some(window.used_percent),
            resets_at: window.resets_at.map(|at| at.to_string()),
            runs_out_at: window.runs_out_at().map(|at| at.to_string()),
        };
        quota.current(now).map(row).collect()
    }

    pub fn name(&self) -> String {
        let parts = [
            Some(self.window.to_string()),
            self.quota.clone(),
            self.account.as_ref().map(|it| format!("(account {it})")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HeldRow {
    pub thread: AgentId,
    pub name: String,
    pub task_id: Option<TaskId>,
    pub action: HaltAction,
    pub cause: StopCause,
    pub reason: String,
    pub since: String,
    pub until: Option<String>,
}

impl LimitRow {
    pub fn of(cx: &Context, kind: &str, id: Option<String>, account: &Account) -> Self {
        Self {
            kind: kind.into(),
            id,
            scope: None,
            session_id: None,
            limit: account.limit.into(),
            used: account.known_use(cx.now).into(),
            is_estimate: account.unpriced_tokens > 0,
        }
    }

    pub fn of_tally(cx: &Context, tally: Tally) -> Self {
        let account = tally.in_force();
        let is_here = tally.period == Period::Session && tally.scope == cx.request.scope;
        let session_id = is_here
            .then(|| cx.tx.session_of(&tally.id.parse().ok()?).ok()?)
            .flatten()
            .map(|it| it.id);
        let scope = (tally.period == Period::Session).then_some(tally.scope.0);
        Self {
            scope,
            session_id,
            ..Self::of(cx, &tally.period.to_string(), Some(tally.id), &account)
        }
    }
}

/// On a team's server, a token sees only its own sessions, unless it is an operator's.
pub fn is_visible(cx: &Context, id: &str) -> bool {
    cx.is_operator()
        || cx
            .request
            .token_name()
            .is_none_or(|token| id.ends_with(&format!("@{token}")))
}

fn recent_sessions(cx: &Context) -> Result<Vec<Tally>> {
    let mut sessions = cx
        .tx
        .tallies_since(Timestamp(cx.now.0 - SESSION_LISTED_MS))?;
    sessions.retain(|tally| tally.period == Period::Session && is_visible(cx, &tally.id));
    Ok(sessions)
}

fn present(cx: &Context, period: Period, token: Option<&TokenName>) -> Result<Tally> {
    Ok(tallies::under_settings(
        cx,
        cx.tx.tally(period, tallies::present(cx, period, token))?,
    ))
}

/// The recent sessions of this project, and the present day, week and month, under the limits that are set now. On a team's server, an
/// operator gets those of every token.
pub fn tallies_here(cx: &Context) -> Result<Vec<Tally>> {
    let mut found = recent_sessions(cx)?;
    found.retain(|tally| tally.scope == cx.request.scope);
    for period in Period::CALENDAR {
        found.extend(
            cx.tx
                .tallies_from(period, &tallies::present(cx, period, None))?
                .into_iter()
                .filter(|tally| is_visible(cx, &tally.id)),
        );
    }
    Ok(found
        .into_iter()
        .map(|tally| tallies::under_settings(cx, tally))
        .collect())
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Days {
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DayRows {
    /// Oldest first.
    pub days: Vec<DayRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DayRow {
    pub date: String,
    pub token: Option<String>,
    pub shares: Vec<DayShare>,
}

impl Operation for Days {
    const NAME: &str = "spending_days";
    const ABOUT: &str = "What each day has cost, by project and model.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Unconfined("The days' spending");
    type Reply = DayRows;

    fn apply(&self, cx: &Context) -> Result<DayRows, Abort> {
        let days = cx
            .tx
            .tallies_from(Period::Day, &crate::os::clock::local_day(self.since).0)?
            .into_iter()
            .filter(|tally| is_visible(cx, &tally.id));
        let row = |Tally { id, shares, .. }| {
            let (date, token) = id
                .split_once('@')
                .map_or((id.as_str(), None), |(date, token)| {
                    (date, Some(token.into()))
                });
            DayRow {
                date: date.into(),
                token,
                shares,
            }
        };
        Ok(DayRows {
            days: days.map(row).collect(),
        })
    }
}

impl Operation for List {
    const NAME: &str = "limit_list";
    const ABOUT: &str = "Every limit with its use, and who is held.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Unconfined("The list of limits");
    type Reply = Overview;

    fn apply(&self, cx: &Context) -> Result<Overview, Abort> {
        let holds = holds::current(cx)?
            .into_iter()
            .filter(|hold| is_visible(cx, &hold.thread.to_string()));
        let held = holds.map(|hold| HeldRow {
            name: hold.name,
            thread: hold.thread,
            task_id: hold.task,
            action: hold.action,
            cause: hold.cause,
            reason: hold.reason,
            since: hold.since.to_string(),
            until: hold.until.map(|it| it.to_string()),
        });
        let released_until = cx.tx.released_until()?.filter(|&until| until > cx.now);
        Ok(Overview {
            limits: limit_rows(cx)?,
            quota: quota_rows(cx)?,
            held: held.collect(),
            released_until: released_until.map(|it| it.to_string()),
        })
    }
}

fn limit_rows(cx: &Context) -> Result<Vec<LimitRow>> {
    let unused = |kind, limit| {
        LimitRow::of(
            cx,
            kind,
            None,
            &Account {
                limit,
                ..Account::default()
            },
        )
    };
    let mut rows = Vec::new();
    for mut session in recent_sessions(cx)? {
        // The settings here are those of this project, and may have changed since the session's last hook.
        if session.scope == cx.request.scope {
            session = tallies::under_settings(cx, session);
        }
        rows.push(LimitRow::of_tally(cx, session));
    }
    if rows.is_empty() {
        rows.push(unused(
            "session",
            cx.settings.session_limits.of(Period::Session),
        ));
    }
    for period in Period::CALENDAR {
        rows.push(LimitRow::of_tally(
            cx,
            present(cx, period, cx.request.token_name())?,
        ));
    }
    let mut others = tallies_here(cx)?;
    others.retain(|tally| {
        tally.period != Period::Session && rows.iter().all(|row| row.id.as_ref() != Some(&tally.id))
    });
    rows.extend(
        others
            .into_iter()
            .map(|tally| LimitRow::of_tally(cx, tally)),
    );
    rows.push(unused("ceiling", cx.settings.ceiling));
    for mission in cx.tx.open_missions()? {
        rows.push(LimitRow::of(
            cx,
            "mission",
            Some(mission.id.to_string()),
            &mission.account,
        ));
        for task in cx.tx.live_descendants(mission.id, None)? {
            rows.push(LimitRow::of(
                cx,
                "task",
                Some(task.id.to_string()),
                &task.account,
            ));
        }
    }
    rows.retain(|row| !row.limit.is_empty());
    Ok(rows)
}

pub fn quota_rows(cx: &Context) -> Result<Vec<QuotaRow>> {
    let limits = &cx.settings.session_limits.quota;
    let quota = cx.tx.quota(cx.request.token_name())?;
    let mut rows = QuotaRow::all(&quota, limits, cx.now);
    for (&window, &percent) in limits {
        if rows.iter().all(|row| row.window != window) {
            rows.push(QuotaRow {
                window,
                limit_percent: Some(percent),
                used_percent: None,
                quota: None,
                account: None,
                runs_out_at: None,
                resets_at: None,
            });
        }
    }
    Ok(rows)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Raise {
    pub period: Period,
    /// The start or the end of a session's id. For any other period on a team's server, the name of a token.
    pub id: Option<String>,
    pub budget: BudgetPatch,
}

impl Operation for Raise {
    const NAME: &str = "limit_raise";
    const ABOUT: &str = "Replace the limits of one session, or of the present day, week or month.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Administrator {
        verb: "change a limit",
        subject: "Changing a limit",
    };
    type Reply = LimitRow;

    fn apply(&self, cx: &Context) -> Result<LimitRow, Abort> {
        if self.budget.is_empty() || !self.budget.fits_a_session() {
            return Code::InvalidArgument.refuse(
                format!("That sets no limit that a {} can have.", self.period),
                format!(
                    "Give --tokens, --cost-usd or --children, as in `hcx budget {} --tokens 3M`.",
                    self.period
                ),
            );
        }
        // With no limit in the settings, hooks open no ledger, and so would never see this one.
        if !cx.settings.watches_sessions() {
            return Code::InvalidState.refuse(
                "No session is metered here, so that limit would not hold.",
                format!(
                    "Set one in hcx's settings first, such as `budget.{} = {{ tokens = \"2M\" }}`.",
                    self.period
                ),
            );
        }
        let mut tally = match (self.period, &self.id) {
            (Period::Session, _) => match self.session(cx)? {
                own if own.scope == cx.request.scope => tallies::under_settings(cx, own),
                other => other,
            },
            (period, None) => present(cx, period, cx.request.token_name())?,
            (period, Some(name)) => {
                let token = cx
                    .tx
                    .tokens()?
                    .into_iter()
                    .find(|(_, token)| token.name.to_string() == *name);
                let (_, token) = token.ok_or_else(|| {
                    Code::NotFound.error(
                        format!("There is no token {name}."),
                        format!("A {period} takes an id only on a team's server."),
                    )
                })?;
                present(cx, period, Some(&token.name))?
            }
        };
        tally.raise(&self.budget);
        tally.updated_at = cx.now;
        cx.tx.save_tally(&tally)?;
        let data = json!({ "text": format!("{} {}", tally.period, tally.id), "budget": BudgetPatch::from(tally.limit()) });
        cx.log(Subject::default(), EventKind::BudgetSet, data)?;
        accounts::warn_if_spent(cx, &tally.in_force());
        Ok(LimitRow::of_tally(cx, tally))
    }
}

impl Raise {
    /// The session that was named. With no id it is this project's latest, preferring one that has reached a limit.
    fn session(&self, cx: &Context) -> Result<Tally> {
        if let Some(id) = self.id.as_ref().and_then(|id| id.parse().ok()) {
            return cx
                .tx
                .tally(Period::Session, cx.tx.session(id)?.thread.to_string());
        }
        let mut sessions = recent_sessions(cx)?;
        match &self.id {
            Some(id) => sessions.retain(|it| it.id.starts_with(id) || it.id.ends_with(id)),
            None => {
                sessions.sort_by_key(|it| {
                    let is_stopped = it.in_force().is_exhausted(cx.now);
                    (it.scope != cx.request.scope, !is_stopped)
                });
                sessions.truncate(1);
            }
        }
        match <[Tally; 1]>::try_from(sessions) {
            // The list was read with no lock, and the session may have spent more since.
            Ok([listed]) => cx.tx.tally(Period::Session, listed.id),
            Err(found) if found.is_empty() => Code::NotFound.refuse(
                "No such session has been metered in the last day.",
                "`hcx budget` lists them.",
            ),
            Err(_) => Code::Conflict.refuse("Several sessions match that id.", "Give more of it."),
        }
    }
}
