//! A task edits only what it was given, and a reviewer nothing. Patches are judged as they are made, and whatever else
//! changed is judged at review.

mod changes;
mod scope;

use hcx_policy::{Verdict, deny, facts, tool::Request};

use scope::Scope;

hcx_policy::gate!(tool, decide);
hcx_policy::gate!(change, changes::decide);

fn decide(request: Request) -> Verdict {
    if request.paths.is_empty() {
        return Verdict::Allow;
    }
    if facts::caller().role.as_deref() == Some("reviewer") {
        return deny(
            "reviewer_edit",
            "Reviewers edit nothing. Say in your notes what must change.",
        );
    }
    let Some(scope) = Scope::of_current_task() else {
        return Verdict::Allow;
    };
    match request.paths.iter().find(|path| !scope.covers(path)) {
        Some(path) => deny(
            "outside_writes",
            format!(
                "{} may edit only {}, not {path}. Report what else must change.",
                scope.task,
                scope.describe()
            ),
        ),
        None => Verdict::Allow,
    }
}
