//! The host's part in breaking loops. It shows the tool policies how a thread repeats itself, and they judge that.

use crate::domain::{Activity, Agent, Error, Notice, PendingCall, Result, Topic};
use crate::engine::Context;
use crate::policy::Warning;
use crate::policy::v1::Repetition;

/// A tool policy marks its warning or denial as being about a loop by giving its rule this name.
const RULE: &str = "no_progress";

/// How the thread repeats itself, as far as its meter has read. None if it does not.
pub fn repetition(me: &Agent, unwritten: Option<&PendingCall>) -> Option<Repetition> {
    let activity = &me.meter.as_ref()?.cursor.activity;
    activity.shows_repetition().then(|| Repetition {
        repeats: activity.repeats(),
        is_repeated_call: activity.is_repeating_again(unwritten),
        wasted_tokens: activity.wasted_tokens,
        waited_ms: activity.waited_ms,
        idle_compactions: activity.idle_compactions,
    })
}

pub fn is_about_a_loop(warning: &Warning) -> bool {
    warning.source.ends_with(&format!("/{RULE}"))
}

pub fn is_for_a_loop(denial: &Error) -> bool {
    denial.rule.as_deref() == Some(RULE)
}

/// Gives a thread one warning for each loop, however many of its calls draw it.
pub fn warn_once(cx: &Context, me: &mut Agent, warning: Option<&String>) {
    let warning = warning.map(|text| Notice::new(RULE, text));
    me.hook_state
        .said
        .news_among(Topic::Loop, warning)
        .into_iter()
        .for_each(|text| cx.warn(text));
}

/// Changes what the thread's meter knows of its activity, and saves it.
pub fn update(cx: &Context, me: &mut Agent, change: impl FnOnce(&mut Activity)) -> Result<()> {
    let Some(meter) = &mut me.meter else {
        return Ok(());
    };
    change(&mut meter.cursor.activity);
    cx.tx.save_agent(me)
}
