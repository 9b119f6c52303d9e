//! Stands in, in hcx's tests, for a team's policy that guards a folder and knows only the first release's facts.

use hcx_policy::{Verdict, deny, facts, review::Request};

hcx_policy::gate!(review, decide);

fn decide(request: Request) -> Verdict {
    let files = facts::current_task().map_or(vec![], |task| task.files);
    match files.iter().find(|file| file.starts_with("migrations/")) {
        Some(file) if request.approved && facts::caller().kind != "operator" => {
            deny("migration", format!("{file} needs a person."))
        }
        _ => Verdict::Allow,
    }
}
