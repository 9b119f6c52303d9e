//! A test's policy: every new agent and every passing result is left to a person.

use hcx_policy::{Verdict, ask, review, spawn};

hcx_policy::gate!(spawn, on_spawn);
hcx_policy::gate!(review, on_review);

fn on_spawn(_: spawn::Request) -> Verdict {
    ask("agent", "Agents cost money.")
}

fn on_review(request: review::Request) -> Verdict {
    if request.approved {
        ask("result", "Results are read by a person.")
    } else {
        Verdict::Allow
    }
}
