//! A thread's standing with the person's limits on a session, a day and the quota.

use super::accounts;
use super::standing::{Standing, Stop, first_sentence};
use super::tallies::Tallies;
use crate::domain::{
    Agent, Code, Decision, HookKind, HookVerdict, Limits, Notice, Period, Result, Step, StopCause,
    Tally, Timestamp,
};
use crate::engine::Context;
use crate::features::gates;
use crate::os::clock;
use crate::policy::v1::{QuotaWindow, Request};
use crate::policy::{Occasion, Ruling};
use crate::protocol::HookCall;

/// One limit's answer, with when that limit starts again from nothing.
type Answer = (StopCause, Ruling, Option<Timestamp>);

/// Also returns the policies' decisions, for the caller to store if the standing is news.
pub fn standing(
    cx: &Context,
    hook: &HookCall,
    me: &Agent,
    tallies: &Tallies,
) -> Result<(Standing, Vec<Decision>)> {
    let answers = ask_each(cx, me, tallies)?;
    let stop = answers.iter().find_map(|&(cause, ref ruling, until)| {
        let denial = ruling.denial.as_ref()?;
        let stop = Stop {
            cause,
            reason: first_sentence(&denial.message),
            until,
        };
        Some(if denial.code == Code::PolicyDenied {
            Standing::Stop(stop)
        } else {
            Standing::Deny(stop)
        })
    });
    let warning = answers.iter().find_map(|(cause, ruling, _)| {
        Some(Notice::new(
            format!("near {cause}"),
            first_sentence(&ruling.warnings.first()?.message),
        ))
    });
    let warning = warning.or_else(|| notice_of_unmeasured(hook, tallies));
    let standing = stop.or(warning.map(Standing::Warn)).unwrap_or(Standing::Go);
    Ok((
        standing,
        answers
            .into_iter()
            .flat_map(|(_, ruling, _)| ruling.decisions)
            .collect(),
    ))
}

/// Each limit is put to the budget policies by itself, so that the answer shows which one was reached.
fn ask_each(cx: &Context, me: &Agent, tallies: &Tallies) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for tally in &tallies.periods {
        if tally.limit().is_unlimited() {
            continue;
        }
        let ruling = ask_of_tally(cx, Step::ToolCall, Limits::default(), tally)?;
        let until =
            (tally.period != Period::Session).then(|| clock::local_period(tally.period, cx.now).1);
        answers.push((tally.period.cause(), ruling, until));
    }
    let account = me
        .meter
        .as_ref()
        .and_then(|meter| meter.cursor.account.as_ref());
    for window in tallies
        .quota
        .drawn_on(account, me.seen.model.as_ref(), cx.now)
    {
        let Some(&limit) = cx.settings.session_limits.quota.get(&window.length) else {
            continue;
        };
        let fact = QuotaWindow {
            name: window.length.to_string(),
            used_percent: window.used_percent as u32,
            limit_percent: limit.into(),
        };
        let request = accounts::budget_request(Step::ToolCall, Limits::default(), vec![], false);
        answers.push((
            StopCause::Quota,
            ask(cx, &request, vec![fact], Occasion::InMission)?,
            Some(window.ends_at()),
        ));
    }
    Ok(answers)
}

fn ask_of_tally(cx: &Context, step: Step, requested: Limits, tally: &Tally) -> Result<Ruling> {
    // A spawn is asked only whether one more sub-agent fits.
    let limit = match step {
        Step::Spawn => Limits {
            children: tally.limit().children,
            ..Limits::default()
        },
        _ => tally.limit(),
    };
    let account = accounts::shown(
        tally.period.to_string(),
        limit,
        tally.in_force().used(cx.now),
        None,
    );
    let request = accounts::budget_request(step, requested, vec![account], false);
    // A project cannot switch off a limit that the person has set by command.
    let occasion = if tally.raised.is_empty() {
        Occasion::InMission
    } else {
        Occasion::UnderOperatorsLimits
    };
    ask(cx, &request, vec![], occasion)
}

/// The person's own limits are asked about as a mission's are, though there may be no mission.
fn ask(
    cx: &Context,
    request: &Request,
    quota_windows: Vec<QuotaWindow>,
    occasion: Occasion,
) -> Result<Ruling> {
    let mut facts = gates::facts::gather(cx, &cx.me()?, None, None)?;
    facts.quota_windows = quota_windows;
    Ok(cx
        .service
        .policies
        .rule(request, facts, Default::default(), occasion))
}

/// Having all of its sub-agents stops nobody, so only the spawn is refused.
pub fn judge_spawn(cx: &Context, tallies: &Tallies) -> Result<HookVerdict> {
    let one = Limits {
        children: Some(1),
        ..Limits::default()
    };
    for tally in &tallies.periods {
        let Some(limit) = tally.limit().children else {
            continue;
        };
        if ask_of_tally(cx, Step::Spawn, one, tally)?.denial.is_some() {
            let reason = format!(
                "This {} has started {} of {limit} sub-agents.",
                tally.period, tally.account.summed.children
            );
            let notice = format!(
                "{reason} `hcx budget {} --children N` raises that.",
                tally.period
            );
            return Ok(HookVerdict {
                notices: vec![notice],
                ..HookVerdict::refuse(format!("{reason} Do the work yourself, or ask the user."))
            });
        }
    }
    Ok(HookVerdict::default())
}

/// A limit that cannot be measured must not pass for one that has not been reached.
fn notice_of_unmeasured(hook: &HookCall, tallies: &Tallies) -> Option<Notice> {
    let limits = tallies
        .periods
        .iter()
        .map(Tally::limit)
        .reduce(Limits::lower)?;
    // A session with no transcript gets a stand-in at its first response, where the host reports that.
    let has_responded = matches!(hook.event.kind, HookKind::Stop { .. })
        || hook.event.tool_call().is_some() && !hook.sees_requests;
    let text = if hook.event.transcript.is_none()
        && has_responded
        && (limits.tokens.is_some() || limits.cost_micro_usd.is_some())
    {
        "This session keeps no transcript, so its tokens do not count towards your limits. See `hcx doctor`."
    } else if limits.cost_micro_usd.is_some()
        && tallies.periods.first()?.account.unpriced_tokens > 0
    {
        "A model in this session has no known price, so it is charged as the dearest of its kind. [prices] in your own settings corrects that."
    } else {
        return None;
    };
    Some(Notice::new("unmeasured", text))
}
