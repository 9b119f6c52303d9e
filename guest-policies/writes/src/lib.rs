//! Patches stay inside a task's `writes`, and reviewers make none.

use hcx_policy::{Verdict, deny, facts, tool::Request};

hcx_policy::gate!(tool, decide);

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
    let Some(task) = facts::current_task().filter(|task| !task.writes.is_empty()) else {
        return Verdict::Allow;
    };
    match request
        .paths
        .iter()
        .find(|path| !task.writes.iter().any(|prefix| covers(prefix, path)))
    {
        Some(path) => {
            let allowed = task.writes.join(", ");
            deny(
                "outside_writes",
                format!(
                    "{} may edit only {allowed}, not {path}. Report what else must change.",
                    task.id
                ),
            )
        }
        None => Verdict::Allow,
    }
}

/// A path outside the project is absolute, and under no prefix.
fn covers(prefix: &str, path: &str) -> bool {
    let is_under = path
        .strip_prefix(prefix)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    !path.starts_with('/') && (prefix == "." || is_under)
}
