//! Each role runs on its own models, at its own efforts.

use hcx_policy::{Verdict, deny, effort::Request, facts, warn};

hcx_policy::gate!(effort, decide);

fn decide(request: Request) -> Verdict {
    let Some(name) = request.role else {
        return Verdict::Allow;
    };
    let Some(role) = facts::find_role(&name) else {
        return Verdict::Allow;
    };
    // A running thread is compared with what its task asked for, which is narrower than its role.
    let task = facts::current_task().filter(|task| request.thread_exists && task.role == name);
    let (models, efforts) = match task {
        Some(task) => (vec![task.model], vec![task.effort]),
        None => (role.models, role.efforts),
    };
    for (rule, actual, allowed) in [
        ("model", request.model, models),
        ("effort", request.effort, efforts),
    ] {
        let Some(actual) = actual.filter(|actual| !allowed.contains(actual)) else {
            continue;
        };
        let allowed = allowed.join(" or ");
        return if request.thread_exists {
            warn(
                rule,
                format!(
                    "This {name} runs with {rule} {actual}, not {allowed}. Carry on, and say so at the end."
                ),
            )
        } else {
            deny(
                rule,
                format!("{name} may not run with {rule} {actual}. Use {allowed}."),
            )
        };
    }
    Verdict::Allow
}
