//! Judges what a task, or a whole mission, has really changed.

use hcx_policy::change::{Change, Request};
use hcx_policy::{Verdict, deny, facts};

use crate::scope::Scope;

const MAX_NAMED: usize = 6;
/// The host cuts a long message, and the advice at its end must survive that.
const MAX_NAMED_BYTES: usize = 300;

pub fn decide(request: Request) -> Verdict {
    let is_submission = request.step == "submit";
    let scope = Scope::of_current_task();
    let is_stray = |change: &&Change| {
        let is_outside = scope
            .as_ref()
            .is_some_and(|scope| !scope.covers(&change.path));
        is_outside
            && !change.shared
            && change.accepted_by.is_none()
            && change.protected_by.is_none()
    };
    let stray: Vec<_> = request.changes.iter().filter(is_stray).collect();

    let is_protected = |change: &&Change| {
        change.protected_by.is_some() && change.accepted_by.as_deref() != Some("operator")
    };
    let protected: Vec<_> = request.changes.iter().filter(is_protected).collect();
    if let Some(check) = protected
        .first()
        .and_then(|change| change.protected_by.as_ref())
    {
        let subject = facts::current_task()
            .map(|task| task.id)
            .or(facts::current_mission().map(|mission| mission.id))
            .unwrap_or_default();
        let advice = match request.step.as_str() {
            "submit" => " Submit again with revert:[paths], or it fails review.".into(),
            // hcx adds its own advice, for the agent and for the person.
            "stop" => String::new(),
            _ => format!(" Have it put back, or ask the user to run `hcx accept {subject} PATH`."),
        };
        // A worker may submit only once more, so it must hear of everything now.
        let others = if stray.is_empty() {
            String::new()
        } else {
            format!(" Outside its writes: {}.", describe(&stray))
        };
        return deny(
            "protected",
            format!(
                "Check {check} protects {}.{others}{advice}",
                describe(&protected)
            ),
        );
    }

    let Some(Scope { task, .. }) = &scope else {
        return Verdict::Allow;
    };
    if !stray.is_empty() {
        let advice = if is_submission {
            "If you did that, submit again with revert:[paths], or it fails review."
        } else {
            "Reject it. If the edit is right, or is a check's or someone else's, its parent passes accept:[paths]."
        };
        return deny(
            "outside_writes",
            format!("Outside {task}'s writes: {}. {advice}", describe(&stray)),
        );
    }

    Verdict::Allow
}

fn describe(changes: &[&Change]) -> String {
    let mut named = Vec::new();
    let mut bytes = 0;
    for change in changes {
        if named.len() == MAX_NAMED || bytes > MAX_NAMED_BYTES {
            named.push(format!("and {} more", changes.len() - named.len()));
            break;
        }
        bytes += change.path.len();
        named.push(format!("{} ({})", change.path, change.kind));
    }
    named.join(", ")
}
