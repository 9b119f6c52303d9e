//! Puts a step to the policies. Every other feature asks them through [`ask`] or [`rule`].

pub mod ask_person;
pub mod facts;
pub mod pending_requests;

use crate::domain::{Agent, Mission, Result, Step, Subject, Task};
use crate::engine::Context;
use crate::policy::{Facts, Occasion, Request, Ruling};

/// Refuses what an enforcing policy denies, and passes its warnings on to the caller.
pub fn ask(
    cx: &Context,
    request: Request,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<()> {
    ask_noting_approval(cx, request, mission, task).map(drop)
}

/// Like [`ask`]. Returns whether the request has passed only because a person has approved it.
pub fn ask_noting_approval(
    cx: &Context,
    request: Request,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<bool> {
    let ruling = rule(cx, &request, &cx.me()?, mission, task)?;
    for warning in ruling.warnings {
        cx.warn(warning.message);
    }
    match ask_person::Ask::of(cx, &request, &ruling.asks, mission, task)? {
        Some(ask) => ask.settle(cx).map(|()| true),
        None => ruling.denial.map_or(Ok(false), Err),
    }
}

/// Returns the policies' joint answer for the caller to act on. Their decisions are stored with the
/// next write.
pub fn rule(
    cx: &Context,
    request: &Request,
    me: &Agent,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<Ruling> {
    let mut ruling = rule_unrecorded(cx, request, me, mission, task)?;
    cx.pending
        .note_decisions(std::mem::take(&mut ruling.decisions));
    Ok(ruling)
}

/// Like [`rule`], but leaves the decisions in the ruling, for a caller that changes them before they are stored.
pub fn rule_unrecorded(
    cx: &Context,
    request: &Request,
    me: &Agent,
    mission: Option<&Mission>,
    task: Option<&Task>,
) -> Result<Ruling> {
    rule_with(cx, request, me, mission, task, |_| {})
}

/// Like [`rule_unrecorded`]. `add_facts` supplies those that only the caller knows.
pub fn rule_with(
    cx: &Context,
    request: &Request,
    me: &Agent,
    mission: Option<&Mission>,
    task: Option<&Task>,
    add_facts: impl FnOnce(&mut Facts),
) -> Result<Ruling> {
    let policies = &cx.service.policies;
    let occasion = match mission {
        Some(mission) if mission.budget_by_operator || mission.task_budget_by_operator => {
            Occasion::UnderOperatorsLimits
        }
        Some(_) => Occasion::InMission,
        None => Occasion::OutOfMission,
    };
    if policies.on(request.gate(), occasion).next().is_none() {
        return Ok(Ruling::default());
    }
    // A task that is refused at allocation never exists, and its id goes to the next task. So a decision at that step
    // must not name it.
    let subject = Subject {
        mission: mission.map(|it| it.id),
        task: if request.is_at(Step::Allocate) {
            None
        } else {
            task.map(|it| it.id)
        },
    };
    let mut facts = facts::gather(cx, me, mission, task)?;
    add_facts(&mut facts);
    Ok(policies.rule(request, facts, subject, occasion))
}
