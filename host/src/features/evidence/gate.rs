//! Asks the review policies whether the caller may judge a result.

use crate::domain::{AgentId, Mission, Result, Task};
use crate::engine::Context;
use crate::features::gates;
use crate::features::tasks::authority;
use crate::policy::Request;
use crate::policy::v1::review_gate;

pub fn ask_review(
    cx: &Context,
    step: &str,
    mission: &Mission,
    task: &Task,
    approved: bool,
) -> Result<()> {
    let (progress, caller) = (&task.progress, &cx.caller.id);
    let relation = match authority::supervisors(cx, mission, task)?
        .iter()
        .position(|supervisor| supervisor == caller)
    {
        Some(0) => "parent",
        Some(_) => "ancestor",
        None if step == "assign" || task.reviewer() == Some(caller) => "reviewer",
        None => "none",
    };
    // A verifier who finds the check gate still due passes it too.
    let checker = progress
        .checked
        .as_ref()
        .map(|review| &review.by)
        .or((step == "verify").then_some(caller));
    let request = review_gate::Request {
        step: step.into(),
        approved,
        relation: relation.into(),
        producers: progress.producers.iter().map(AgentId::to_string).collect(),
        checker: checker.map(AgentId::to_string),
        verifier: progress
            .verified
            .as_ref()
            .map(|review| review.by.to_string()),
    };
    gates::ask(cx, Request::Review(request), Some(mission), Some(task))
}
