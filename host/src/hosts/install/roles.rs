//! The skills, and the instructions for each role, as Codex takes them. Another host puts them into its own words.

use crate::config::Settings;
use crate::domain::Spawn;

pub const SKILLS: &[(&str, &str)] = &[
    (
        "prism",
        include_str!("../../../../.agents/skills/prism/SKILL.md"),
    ),
    (
        "cli-bus",
        include_str!("../../../../.agents/skills/cli-bus/SKILL.md"),
    ),
    (
        "project-context",
        include_str!("../../../../.agents/skills/project-context/SKILL.md"),
    ),
];
const WORKER_PROFILE: &str = include_str!("../../../../.codex/agents/hcx_luna.toml");
const COORDINATOR_PROFILE: &str = include_str!("../../../../.codex/agents/hcx_terra.toml");
const REVIEWER_PROFILE: &str = include_str!("../../../../.codex/agents/hcx_reviewer.toml");

/// A profile for each role that can be spawned.
pub fn profiles(settings: &Settings) -> Vec<(String, String)> {
    let spawned = |name: &str| {
        name != "sol"
            || settings
                .roles
                .values()
                .any(|role| role.may_spawn.iter().any(|it| it == name))
    };
    let profiles = settings
        .roles
        .iter()
        .filter(|(name, _)| spawned(name))
        .map(|(name, role)| {
            let (model, text) = match name.as_str() {
                "reviewer" => ("reviewer", REVIEWER_PROFILE),
                _ if name == "terra" || name != "luna" && !role.may_spawn.is_empty() => {
                    ("terra", COORDINATOR_PROFILE)
                }
                _ => ("luna", WORKER_PROFILE),
            };
            (
                Spawn::profile(name),
                text.replace(&Spawn::profile(model), &Spawn::profile(name)),
            )
        });
    profiles.collect()
}
