//! Whether Codex can run the agents that hcx's roles describe.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::config::Settings;
use crate::domain::text::join;
use crate::domain::{PRICE_LIST, Result};
use crate::hosts::codex::catalogue::Catalogue;
use crate::hosts::finding::problem;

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

pub fn models(settings: &Settings, catalogue: &Catalogue) -> Result<String> {
    for (name, role) in &settings.roles {
        for model in &role.models {
            let Some(known) = catalogue.find(model) else {
                let fix = format!(
                    "Set roles.{name}.models in hcx.toml to one of: {}.",
                    join(catalogue.0.iter().map(|known| &known.name))
                );
                return problem(
                    format!("Role {name} uses {model}, which is not in Codex's catalogue."),
                    fix,
                );
            };
            let efforts: Vec<_> = known.efforts().collect();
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

pub fn successors(settings: &Settings, catalogue: &Catalogue) -> Result<String> {
    let mut outdated = BTreeSet::new();
    for role in settings.roles.values() {
        let model = role.model();
        if let Some(newest) = catalogue.newest(&model).filter(|it| it.name != model) {
            outdated.insert(format!("{model} by {}", newest.name));
        }
    }
    if outdated.is_empty() {
        return Ok("Each role's model is the newest of its kind.".into());
    }
    problem(
        format!(
            "The roles use models that have been succeeded: {}.",
            join(outdated)
        ),
        "Run `hcx init --models latest`, or set [roles] in hcx's settings.",
    )
}

/// None if no cost limit is set. `config` is Codex's, which names the model of a session outside any mission.
pub fn prices(
    settings: &Settings,
    config: &Value,
    catalogue: &Catalogue,
) -> Option<Result<String>> {
    // In team mode, the session limits that this machine enforces are the user's own.
    let limits = &settings
        .personal
        .as_deref()
        .unwrap_or(settings)
        .session_limits;
    let mut priced_by = Vec::new();
    if limits
        .periods
        .values()
        .any(|it| it.cost_micro_usd.is_some())
    {
        priced_by.push(limits.projects_prices.as_ref().unwrap_or(&limits.prices));
    }
    if settings.ceiling.cost_micro_usd.is_some() {
        priced_by.push(&settings.prices);
    }
    if priced_by.is_empty() {
        return None;
    }
    let default = catalogue.default_model().map(|it| it.name.as_str());
    let of_roles = settings.roles.values().flat_map(|role| &role.models);
    let unpriced: BTreeSet<_> = of_roles
        .map(String::as_str)
        .chain(config["model"].as_str().or(default))
        .filter(|model| priced_by.iter().any(|prices| prices.of(model).is_none()))
        .collect();
    Some(match unpriced.first() {
        None => Ok(format!(
            "Every model under a cost limit has a price. Those that come with hcx are from {}.",
            PRICE_LIST.date
        )),
        Some(first) => problem(
            format!(
                "A cost limit is set, and hcx has no price for {}. Each is charged as the dearest of its kind.",
                join(&unpriced)
            ),
            format!(
                "Add [prices.\"{first}\"] with `input` and `output`, in USD per million tokens, beside the limit."
            ),
        ),
    })
}
