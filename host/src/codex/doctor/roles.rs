//! Whether Codex can run the agents that hcx's roles describe.

use serde_json::Value;

use super::finding::problem;
use crate::config::Settings;
use crate::domain::Result;
use crate::domain::text::join;

/// A usual mission runs four sub-agents at once: a coordinator, two workers and a reviewer.
const MIN_THREADS: u64 = 4;

pub fn thread_limit(config: &Value) -> Result<String> {
    let key = "max_concurrent_threads_per_session";
    let of_feature = config["features"]["multi_agent_v2"][key]
        .as_u64()
        .map(|with_root| with_root.saturating_sub(1));
    match of_feature.or(config["agents"][key].as_u64()).unwrap_or(3) {
        limit @ MIN_THREADS.. => Ok(format!("{limit} sub-agents may run at once.")),
        limit => problem(
            format!("Only {limit} sub-agents may run at once, coordinators included."),
            format!("Raise agents.{key} in Codex's config.toml."),
        ),
    }
}

pub fn models(settings: &Settings, catalogue: &[(String, Vec<String>)]) -> Result<String> {
    for (name, role) in &settings.roles {
        for model in &role.models {
            let Some((_, efforts)) = catalogue.iter().find(|(known, _)| known == model) else {
                let fix = format!(
                    "Set roles.{name}.models in hcx.toml to one of: {}.",
                    join(catalogue.iter().map(|(known, _)| known))
                );
                return problem(
                    format!("Role {name} uses {model}, which is not in Codex's catalogue."),
                    fix,
                );
            };
            if let Some(effort) = role.efforts.iter().find(|effort| !efforts.contains(effort)) {
                return problem(
                    format!("Role {name} allows effort {effort}, which {model} lacks."),
                    format!("Choose roles.{name}.efforts from: {}.", join(efforts)),
                );
            }
        }
    }
    Ok("Codex knows every role's models and efforts.".into())
}
