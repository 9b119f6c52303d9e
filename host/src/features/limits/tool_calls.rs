//! The budget's part in the hook before a tool call.

use super::standing::notice_of_warning;
use super::{accounts, metering, spending};
use crate::domain::{AccountChain, Agent, Decision, Error, Notice, Result, Step, Topic};
use crate::engine::Context;
use crate::features::gates;
use crate::policy::Warning;

/// A child that is denied this many calls in a row is not going to stop by itself.
const OVERRUNS_BEFORE_NOTICE: u32 = 2;

/// What the budget policies say of one tool call.
#[derive(Default)]
pub struct BudgetRuling {
    pub denial: Option<Error>,
    is_denied: bool,
    /// None for a call that only finishes work, such as a submission. It passes even at a limit, so its answers say
    /// nothing about new work.
    advice: Option<Advice>,
}

/// The answers that stopped nothing.
struct Advice {
    warnings: Vec<Warning>,
    /// The policy and rule of each warning, and of each answer from a monitored policy.
    sources: Vec<String>,
}

/// Asks the budget policies about a call. One that `winds_up` ends work, and may pass when new work would not.
pub fn judge(
    cx: &Context,
    me: &Agent,
    chain: &AccountChain,
    winds_up: bool,
) -> Result<BudgetRuling> {
    let request = accounts::spending_request(chain, Step::ToolCall, winds_up, cx.now);
    let mut ruling = gates::rule_unrecorded(cx, &request, me, Some(&chain.mission), chain.task())?;
    let sources = ruling
        .decisions
        .iter()
        .filter_map(Decision::advisory_source)
        .collect();

    // Past 80% of a limit every call draws the same warning. It is stored the first time, and then only counted.
    for decision in &mut ruling.decisions {
        let is_repeat = decision
            .advisory_source()
            .is_some_and(|source| me.hook_state.said.has(Topic::Budget, &source));
        if is_repeat {
            decision.inputs = None;
        }
    }
    cx.pending.note_decisions(ruling.decisions);

    Ok(BudgetRuling {
        is_denied: ruling.denial.is_some(),
        denial: ruling
            .denial
            .map(|denial| spending::with_way_out(denial, me, chain)),
        advice: (!winds_up).then_some(Advice {
            warnings: ruling.warnings,
            sources,
        }),
    })
}

/// Gives the agent the warnings that it has not had, and returns the notice for the person if they are due one.
/// A warning that stops and later returns is given again.
pub fn pass_on_warnings(cx: &Context, me: &mut Agent, ruling: &BudgetRuling) -> Vec<String> {
    let Some(advice) = &ruling.advice else {
        return vec![];
    };
    let notices = advice.sources.iter().map(|source| {
        let warning = advice.warnings.iter().find(|it| it.source == *source);
        Notice::new(source, warning.map_or("", |it| &it.message))
    });
    me.hook_state
        .said
        .news_among(Topic::Budget, notices)
        .into_iter()
        .for_each(|text| cx.warn(text));
    if ruling.is_denied {
        return vec![];
    }
    me.hook_state.said.news_among(
        Topic::WorkLimit,
        advice.warnings.first().map(notice_of_warning),
    )
}

/// Tells the parent of an agent that keeps making calls after it was stopped.
pub fn report_overrun(cx: &Context, me: &Agent) -> Result<()> {
    if me.hook_state.overruns == OVERRUNS_BEFORE_NOTICE
        && let Some(task) = me.task()
    {
        let target = me.name_for_parent();
        let notice =
            format!("{task}'s agent was told to stop and keeps spending. Interrupt {target}.");
        metering::notify_parent(cx, me, notice)?;
    }
    Ok(())
}
