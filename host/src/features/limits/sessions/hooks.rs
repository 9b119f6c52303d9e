//! Meters each event's thread, and stops the session when it has reached a limit.

use super::tallies::{self, Tallies};
use crate::domain::{
    AtLimit, Code, Error, Execution, Halt, HookEvent, HookKind, HookVerdict, Limits, Period, Reach,
    Result, Step, Tally, Timestamp, ToolAction,
};
use crate::engine::{Abort, Call, Context, catch};
use crate::features::gates;
use crate::features::limits::notices::{self, Notice};
use crate::features::limits::reading::{self, MeterOf};
use crate::features::limits::{accounts, holds};
use crate::os::clock;
use crate::policy::v1::QuotaWindow;
use crate::policy::{Occasion, Request, Ruling};
use crate::protocol::{HookCall, WireVersion};

#[derive(Default)]
pub struct SessionVerdict {
    pub verdict: HookVerdict,
    /// The notice that applies now. It is present only if that differs from what the person was last told.
    notice: Option<Option<Notice>>,
}

/// One limit's answer.
struct Answer {
    ruling: Ruling,
    /// What the person can type to raise the limit.
    command: &'static str,
    /// When it starts again from nothing.
    until: Option<Timestamp>,
}

pub fn judge(call: &Call, hook: &HookCall) -> Result<SessionVerdict, Abort> {
    // A client of the first release cannot answer the query for a session's transcripts.
    if !call.service.settings.watches_sessions() || call.request.wire == WireVersion::V1 {
        return Ok(SessionVerdict::default());
    }
    let event = &hook.event;
    let news = call.read(|cx| tallies::read_news(cx, event))?;
    if news.needs_saving {
        let saved = call.record(|cx| {
            let mut tallies = Tallies::load(cx, &event.session)?;
            for thread in tallies.add(cx, event, &news)? {
                cx.tx.save_session_thread(&thread, cx.now)?;
                reading::note_position(cx, &thread.id, &thread.meter, MeterOf::Session);
            }
            Ok(tallies.save(cx)?)
        });
        // The transcripts keep what could not be stored, and the next hook reads it again.
        if let Err(error) = catch(saved)? {
            tracing::debug!("a session was not charged: {error}");
        }
    }
    if !is_judged(event) {
        return Ok(SessionVerdict::default());
    }

    call.read(|cx| {
        let mut tallies = Tallies::load(cx, &event.session)?;
        // This adds nothing if the news has just been stored.
        tallies.add(cx, event, &news)?;
        Ok(verdict(cx, hook, &tallies)?)
    })
}

/// Gives the person their notice. It comes after every step that could start the request again, or the notice would
/// be recorded as given and then lost.
pub fn tell(
    call: &Call,
    hook: &HookCall,
    session: SessionVerdict,
    verdict: &mut HookVerdict,
) -> Result<(), Abort> {
    let Some(notice) = session.notice else {
        return Ok(());
    };
    let told = call.record(|cx| {
        let mut tallies = Tallies::load(cx, &hook.event.session)?;
        let text = notices::tell_once(&mut tallies.session.told, notice.clone());
        cx.tx.save_tally(&tallies.session)?;
        Ok(text)
    });
    verdict.notices.extend(catch(told)?.unwrap_or_default());
    Ok(())
}

/// Codex shows the person only what a root thread's hooks say, and not at every event.
fn can_tell(event: &HookEvent) -> bool {
    event.is_root()
        && matches!(
            event.kind,
            HookKind::RootPrompt
                | HookKind::BeforeTool(_)
                | HookKind::AfterWait
                | HookKind::Stop { .. }
        )
}

fn is_judged(event: &HookEvent) -> bool {
    can_tell(event)
        || matches!(
            event.kind,
            HookKind::BeforeRequest | HookKind::BeforeTool(_)
        )
}

fn verdict(cx: &Context, hook: &HookCall, tallies: &Tallies) -> Result<SessionVerdict> {
    let is_spawn = hook
        .event
        .tool_call()
        .is_some_and(|tool| matches!(tool.action, ToolAction::Spawn(_)));
    // A release ends halts. The limit on sub-agents halts nobody, so it stands.
    if holds::is_released(cx)? {
        let verdict = if is_spawn {
            judge_spawn(cx, tallies)?
        } else {
            HookVerdict::default()
        };
        return Ok(SessionVerdict {
            verdict,
            notice: None,
        });
    }
    let answers = ask_each(cx, tallies)?;
    let stop = answers
        .iter()
        .find_map(|answer| Some((answer, answer.ruling.denial.as_ref()?)));
    let mut verdict = stop
        .map(|(answer, denial)| stopping(cx, hook, answer, denial))
        .unwrap_or_default();
    if is_spawn && verdict.refusal.is_none() {
        verdict = judge_spawn(cx, tallies)?;
    }

    let notice = match stop {
        Some((answer, denial)) => Some(notice_of_stop(answer, denial)),
        None => {
            let warning = answers
                .iter()
                .find_map(|answer| Some((answer.command, answer.ruling.warnings.first()?)));
            let warning = warning.map(|(command, warning)| Notice {
                key: format!("warned {command}"),
                ..notices::notice_of_warning(warning)
            });
            warning.or_else(|| notice_of_unmeasured(hook, tallies))
        }
    };
    let is_news = can_tell(&hook.event)
        && hook.halting.is_none()
        && notice.as_ref().map(|it| &it.key) != tallies.session.told.as_ref();
    // The decisions are stored along with the notice, and so once and not at each call.
    if is_news {
        for answer in answers {
            cx.pending.note_decisions(answer.ruling.decisions);
        }
    }
    Ok(SessionVerdict {
        verdict,
        notice: is_news.then_some(notice),
    })
}

/// Each limit is put to the budget policies by itself, so that the answer shows which one was reached.
fn ask_each(cx: &Context, tallies: &Tallies) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for tally in [&tallies.session, &tallies.day] {
        if tally.limit().is_unlimited() {
            continue;
        }
        let ruling = ask_of_tally(cx, Step::ToolCall, Limits::default(), tally)?;
        answers.push(match tally.period {
            Period::Session => Answer {
                ruling,
                command: "hcx budget session",
                until: None,
            },
            Period::Day => Answer {
                ruling,
                command: "hcx budget day",
                until: Some(clock::local_day(cx.now).1),
            },
        });
    }
    for window in tallies.quota.current(cx.now) {
        let Some(&limit) = cx.settings.session_limits.quota.get(&window.length) else {
            continue;
        };
        let fact = QuotaWindow {
            name: window.length.to_string(),
            used_percent: window.used_percent as u32,
            limit_percent: limit.into(),
        };
        let request = accounts::budget_request(Step::ToolCall, Limits::default(), vec![], false);
        answers.push(Answer {
            ruling: ask(cx, &request, vec![fact], Occasion::InMission)?,
            command: "hcx release",
            until: Some(window.ends_at()),
        });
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
        tally.account.used(cx.now),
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

/// Where the thread can be held, its tool call is let through and the next request is held, which harms no work.
fn stopping(cx: &Context, hook: &HookCall, answer: &Answer, denial: &Error) -> HookVerdict {
    let at_limit = cx.settings.stopping.at_limit;
    let reason = notices::first_sentence(&denial.message);
    // A policy that has failed says nothing about a limit, so it denies calls and halts nothing.
    let may_halt = at_limit != AtLimit::Deny && denial.code == Code::PolicyDenied;
    let halt = may_halt.then(|| Halt {
        reason: reason.clone(),
        reach: Reach::Session,
        at_limit,
        until: answer.until,
    });
    match &hook.event.kind {
        HookKind::BeforeRequest => HookVerdict {
            halt,
            ..HookVerdict::default()
        },
        HookKind::BeforeTool(tool) if !(may_halt && hook.sees_requests) => {
            let spends = tool.action.delegates() || matches!(tool.action, ToolAction::Work { .. });
            let refusal = spends.then(|| format!("{reason} Tell the user, and end your turn."));
            let halt = if tool.execution == Execution::DryRun {
                None
            } else {
                halt
            };
            HookVerdict {
                refusal,
                halt,
                ..HookVerdict::default()
            }
        }
        _ => HookVerdict::default(),
    }
}

/// Having all of its sub-agents stops nobody, so only the spawn is refused.
fn judge_spawn(cx: &Context, tallies: &Tallies) -> Result<HookVerdict> {
    let one = Limits {
        children: Some(1),
        ..Limits::default()
    };
    for tally in [&tallies.session, &tallies.day] {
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

fn notice_of_stop(answer: &Answer, denial: &Error) -> Notice {
    let reset = answer
        .until
        .map(|until| format!(" It resets at {until}."))
        .unwrap_or_default();
    Notice {
        key: format!("stopped {}", answer.command),
        text: format!(
            "{} Work is stopped.{reset} To go on, see `{} --help`.",
            notices::first_sentence(&denial.message),
            answer.command
        ),
    }
}

/// A limit that cannot be measured must not pass for one that has not been reached.
fn notice_of_unmeasured(hook: &HookCall, tallies: &Tallies) -> Option<Notice> {
    let limits = tallies.session.limit().lower(tallies.day.limit());
    let text = if hook.event.transcript.is_none()
        && (limits.tokens.is_some() || limits.cost_micro_usd.is_some())
    {
        "This session keeps no transcript, so its tokens do not count towards your limits."
    } else if limits.cost_micro_usd.is_some() && tallies.session.account.unpriced_tokens > 0 {
        "A model in this session has no [prices] in your own settings, so it does not count towards cost_usd."
    } else {
        return None;
    };
    Some(Notice {
        key: "unmeasured".into(),
        text: text.into(),
    })
}
