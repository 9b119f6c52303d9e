//! The host's part in breaking loops. It shows the tool policies how a thread repeats itself, and they judge that.

use super::metering;
use crate::domain::{Activity, Agent, Error, Result};
use crate::engine::Context;
use crate::policy::Warning;
use crate::policy::v1::Repetition;

/// A tool policy marks its warning or denial as being about a loop by giving its rule this name.
const RULE: &str = "no_progress";

/// What the thread has been doing, as far as its meter has read.
pub fn activity(cx: &Context, me: &Agent) -> Result<Activity> {
    Ok(metering::meter_of(cx, me)?
        .map(|meter| meter.cursor.activity)
        .unwrap_or_default())
}

pub fn repetition(activity: &Activity) -> Option<Repetition> {
    activity.shows_repetition().then(|| Repetition {
        repeats: activity.repeats(),
        is_repeated_call: activity.is_repeating_again(),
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
    if let Some(warning) = warning
        && !me.hook_state.warned_of_loop
    {
        cx.warn(warning);
    }
    me.hook_state.warned_of_loop = warning.is_some();
}

/// Changes what the thread's meter knows of its activity, and saves it.
pub fn update(cx: &Context, me: &mut Agent, change: impl FnOnce(&mut Activity)) -> Result<()> {
    if let Some(meter) = &mut me.meter {
        change(&mut meter.cursor.activity);
        return cx.tx.save_agent(me);
    }
    let Some(mut thread) = cx.tx.session_thread(&me.id)? else {
        return Ok(());
    };
    change(&mut thread.meter.cursor.activity);
    cx.tx.save_session_thread(&thread, cx.now)
}
