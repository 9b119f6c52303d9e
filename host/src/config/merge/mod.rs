//! Lays the project's settings over the user's. Where both speak, the project can only be stricter.

mod policies;
mod roles;

use std::collections::BTreeMap;

use super::file::File;
use super::server::ServerEntry;
use super::settings::{BusLimits, MemorySettings, SessionLimits, Settings, Stopping, Toolset};
use crate::domain::Result;
use policies::policies;
use roles::roles;

const DEFAULT_MAX_ATTEMPTS: u32 = 3;
const DEFAULT_GRACE_RESPONSES: u32 = 3;
const DEFAULT_SOURCE_DAYS: u16 = 30;
/// Codex hands a script back to its model after about 30 seconds, which costs a turn.
const CHECK_WAIT_SECONDS: u8 = 25;

pub(super) fn merge(user: &File, project: &File) -> Result<Settings> {
    let max_attempts = [user, project]
        .into_iter()
        .filter_map(|file| file.tasks.max_attempts)
        .min();
    let users_own = [
        ("sandbox.exempt", !project.sandbox.exempt.is_empty()),
        ("budget.at_limit", project.budget.at_limit.is_some()),
        ("notify", !project.notify.is_empty()),
        ("server", project.server.is_some()),
        ("scopes", !project.scopes.is_empty()),
    ];
    if let Some((key, _)) = users_own.into_iter().find(|(_, is_set)| *is_set) {
        let hint = format!("Only the user can allow that, in {}.", user.path.display());
        return Err(project.invalid(format!("a project cannot set {key}"), hint));
    }
    Ok(Settings {
        roles: roles(user, project)?,
        ceiling: user
            .budget
            .ceiling
            .limits()
            .lower(project.budget.ceiling.limits()),
        session_limits: session_limits(user, project),
        personal: None,
        stopping: stopping(user, project),
        max_attempts: max_attempts.map_or(DEFAULT_MAX_ATTEMPTS, u32::from),
        policies: policies(user, project)?,
        checks: project
            .checks
            .clone()
            .into_iter()
            .chain(user.checks.clone())
            .collect(),
        check_wait_seconds: user
            .tasks
            .check_wait_seconds
            .or(project.tasks.check_wait_seconds)
            .unwrap_or(CHECK_WAIT_SECONDS),
        unsandboxed: user.sandbox.exempt.clone(),
        users_checks: user.checks.values().cloned().collect(),
        prices: project
            .prices
            .clone()
            .into_iter()
            .chain(user.prices.clone())
            .collect(),
        toolsets: toolsets(user, project),
        bus: bus_limits(user, project),
        notify: user.notify.clone(),
        server: None,
        serving: user
            .server
            .as_ref()
            .map(ServerEntry::serving)
            .unwrap_or_default(),
        memory: MemorySettings {
            capture_prompts: [user, project]
                .iter()
                .all(|file| file.memory.capture_prompts != Some(false)),
            flush_on_capture: user
                .memory
                .flush_on_capture
                .or(project.memory.flush_on_capture)
                .unwrap_or(false),
            source_days: project
                .memory
                .source_days
                .unwrap_or(u16::MAX)
                .min(user.memory.source_days.unwrap_or(DEFAULT_SOURCE_DAYS)),
        },
    })
}

fn session_limits(user: &File, project: &File) -> SessionLimits {
    let mut quota = user.budget.quota.clone();
    for (&window, &percent) in &project.budget.quota {
        quota
            .entry(window)
            .and_modify(|users| *users = percent.min(*users))
            .or_insert(percent);
    }

    // A project could get around the user's cost limit by pricing a model at nothing.
    let limits_cost = [&user.budget.session, &user.budget.day]
        .iter()
        .any(|budget| budget.limits().cost_micro_usd.is_some());
    let mut prices = if limits_cost {
        BTreeMap::new()
    } else {
        project.prices.clone()
    };
    prices.extend(user.prices.clone());
    SessionLimits {
        session: user
            .budget
            .session
            .limits()
            .lower(project.budget.session.limits()),
        day: user.budget.day.limits().lower(project.budget.day.limits()),
        quota,
        prices,
    }
}

fn stopping(user: &File, project: &File) -> Stopping {
    let users_grace = user
        .budget
        .grace_responses
        .unwrap_or(DEFAULT_GRACE_RESPONSES);
    Stopping {
        at_limit: user.budget.at_limit.unwrap_or_default(),
        grace_responses: users_grace.min(project.budget.grace_responses.unwrap_or(u32::MAX)),
    }
}

fn toolsets(user: &File, project: &File) -> Vec<Toolset> {
    // Without missions, what the user has set for them would bind nobody.
    let governs = user.governs();
    let is_on = |set: &Toolset| {
        let theirs = if *set != Toolset::Ledger || !governs {
            project.toolsets.get(set)
        } else {
            None
        };
        user.toolsets.get(set).or(theirs).is_none_or(|&on| on)
    };
    Toolset::ALL.into_iter().filter(is_on).collect()
}

fn bus_limits(user: &File, project: &File) -> BusLimits {
    let lower = |of: fn(BusLimits<Option<u32>>) -> Option<u32>| {
        [user.bus, project.bus].into_iter().filter_map(of).min()
    };
    BusLimits {
        max_workers: lower(|it| it.max_workers).unwrap_or(8),
        max_depth: lower(|it| it.max_depth).unwrap_or(2),
        max_claims: lower(|it| it.max_claims).unwrap_or(3),
        task_timeout_seconds: lower(|it| it.task_timeout_seconds).unwrap_or(3_600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Digest;

    fn merged(user: &str, project: &str) -> Settings {
        let [user, project] =
            [user, project].map(|text| File::parse("/etc/hcx.toml".into(), text).unwrap());
        merge(&user, &project).unwrap()
    }

    fn asked(settings: &Settings, name: &str) -> Vec<String> {
        let specs = settings.policies.iter().filter(|spec| spec.name == name);
        specs
            .map(|spec| format!("{} {}", spec.mode, serde_json::json!(spec.settings)))
            .collect()
    }

    #[test]
    fn a_project_tightens_but_never_loosens() {
        let settings = merged(
            "budget.ceiling = { tokens = 100, tool_calls = 9 }\ntasks.max_attempts = 2
             roles.luna.efforts = ['high', 'max']\nroles.sol.may_spawn = ['terra']\nroles.terra.models = ['a']
             checks.test.run = ['make']",
            "budget.ceiling = { tokens = 900, tool_calls = 5, cost_usd = 1.5 }\ntasks.max_attempts = 9
             roles.luna.efforts = ['low', 'max']\nroles.sol.may_spawn = ['luna']\nroles.terra.models = ['b']
             checks.test = { run = ['true'], optional = true }",
        );
        let ceiling = settings.ceiling;
        assert_eq!(
            [ceiling.tokens, ceiling.tool_calls, ceiling.cost_micro_usd],
            [100, 5, 1_500_000].map(Some)
        );
        assert_eq!(settings.max_attempts, 2);
        assert_eq!(settings.roles["luna"].efforts, ["max"]);
        assert_eq!(settings.roles["terra"].models, ["a"]);
        assert!(settings.roles["sol"].may_spawn.is_empty());
        assert_eq!(
            (settings.required_checks(), &settings.checks["test"].run),
            (vec!["test".into()], &vec!["make".into()])
        );
    }

    #[test]
    fn a_policy_that_the_user_sets_keeps_binding() {
        let ours = format!(
            "policies.x = {{ path = 'x.wasm', sha256 = '{}' }}",
            Digest::default()
        );
        for (user, project, name, expected) in [
            ("", "policies.spawn.mode = 'off'", "spawn", vec!["off {}"]),
            (
                "policies.spawn.mode = 'enforce'",
                "policies.spawn.mode = 'off'",
                "spawn",
                vec!["enforce {}"],
            ),
            (
                "policies.spawn.mode = 'off'",
                "policies.spawn.mode = 'monitor'",
                "spawn",
                vec!["monitor {}"],
            ),
            (
                "policies.spawn.settings.a = 1",
                "policies.spawn.settings.b = 2",
                "spawn",
                vec![r#"enforce {"b":2,"a":1}"#],
            ),
            (
                "policies.spawn.settings.a = 1",
                "policies.spawn.settings.a = 2",
                "spawn",
                vec![r#"enforce {"a":1}"#, r#"enforce {"a":2}"#],
            ),
            (
                "policies.spawn.settings.a = 1",
                "policies.spawn.mode = 'off'",
                "spawn",
                vec![r#"enforce {"a":1}"#],
            ),
            (
                "budget.ceiling.tokens = 5",
                "policies.budget.mode = 'off'",
                "budget",
                vec!["enforce {}"],
            ),
            (
                "roles.luna.efforts = ['max']",
                "policies.effort.mode = 'monitor'",
                "effort",
                vec!["enforce {}"],
            ),
            (
                "roles.sol.may_spawn = []",
                "policies.spawn.mode = 'off'",
                "spawn",
                vec!["enforce {}"],
            ),
            (
                "budget.ceiling.tokens = 5\npolicies.budget.mode = 'off'",
                "",
                "budget",
                vec!["off {}"],
            ),
            (&ours, "policies.x.mode = 'off'", "x", vec!["enforce {}"]),
            (
                &ours,
                "policies.x.settings.allow = true",
                "x",
                vec!["enforce {}", r#"enforce {"allow":true}"#],
            ),
        ] {
            assert_eq!(
                asked(&merged(user, project), name),
                expected,
                "{user} under {project}"
            );
        }
    }
}
