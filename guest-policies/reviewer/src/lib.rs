//! Nobody passes their own work, and riskier work gets a more distant judge.

use hcx_policy::{Verdict, deny, facts, review::Request};

hcx_policy::gate!(review, decide);

fn decide(request: Request) -> Verdict {
    if request.step == "commit" {
        return Verdict::Allow;
    }
    let caller = facts::caller();
    if request.producers.contains(&caller.id) {
        return deny(
            "self_review",
            "You worked on this task. Leave the review to its parent.",
        );
    }
    if caller.kind == "operator" {
        return Verdict::Allow;
    }
    if caller
        .spawned_by
        .iter()
        .any(|spawner| request.producers.contains(spawner))
    {
        return deny(
            "spawned_by_producer",
            "This task's producer spawned you. Leave the review to its parent.",
        );
    }
    let supervises = matches!(request.relation.as_str(), "parent" | "ancestor");
    if caller.kind == "thread" && request.relation == "none" {
        return deny(
            "unrelated",
            "Only this task's parent, an ancestor or its reviewer may review it.",
        );
    }
    if !supervises && !caller.lineage_known {
        return deny(
            "unknown_lineage",
            "hcx cannot tell who spawned you. The task's parent must spawn its reviewer.",
        );
    }
    // Anyone entitled to review may send work back; distance matters only for passing it.
    if request.step == "check" || !request.approved {
        return Verdict::Allow;
    }
    let risk = facts::current_task()
        .map(|task| task.risk)
        .unwrap_or_default();
    if supervises && matches!(risk.as_str(), "high" | "critical") {
        let message = format!(
            "{risk}-risk work needs a reviewer. Call result_check, then spawn the one in its reply."
        );
        return deny("independent_verifier", message);
    }
    if risk == "critical" && request.checker.is_none_or(|checker| checker == caller.id) {
        return deny(
            "distinct_checker",
            "Critical work is checked by one agent and verified by another.",
        );
    }
    Verdict::Allow
}
