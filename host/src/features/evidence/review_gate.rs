//! Asks the review policies whether the caller may judge a result.

use crate::domain::{AgentId, Mission, Relation, Result, Step, Task};
use crate::engine::Context;
use crate::features::gates;
use crate::features::tasks::authority;
use crate::policy::Request;
use crate::policy::v1::review_gate;

pub fn ask_review(
    cx: &Context,
    step: Step,
    mission: &Mission,
    task: &Task,
    approved: bool,
) -> Result<()> {
    let progress = &task.progress;
    let caller = &cx.caller.id;
    let relation = match authority::supervisors(cx, mission, task)?
        .iter()
        .position(|supervisor| supervisor == caller)
    {
        Some(0) => Relation::Parent,
        Some(_) => Relation::Ancestor,
        None if step == Step::Assign || task.reviewer() == Some(caller) => Relation::Reviewer,
        None => Relation::None,
    };
    // A caller who verifies a result that has not been checked yet passes the check gate in the
    // same call.
    let checker = progress
        .checked
        .as_ref()
        .map(|review| &review.by)
        .or((step == Step::Verify).then_some(caller));
    let request = review_gate::Request {
        step: step.to_string(),
        approved,
        relation: relation.to_string(),
        producers: progress.producers.iter().map(AgentId::to_string).collect(),
        checker: checker.map(AgentId::to_string),
        verifier: progress
            .verified
            .as_ref()
            .map(|review| review.by.to_string()),
    };
    gates::ask(cx, Request::Review(request), Some(mission), Some(task))
}
