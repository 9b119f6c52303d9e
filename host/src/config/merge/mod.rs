//! Merges the settings files, which are given from the most trusted to the least. Where several speak, a later one can
//! only be stricter.

mod policies;
mod roles;

use std::collections::BTreeMap;

use policies::policies;
use roles::{narrowed, roles};

use super::file::{BudgetEntry, File, Owner};
use super::server::ServerEntry;
use super::settings::{
    BusLimits, HistorySettings, MemorySettings, SessionLimits, Settings, Stopping, Toolset,
};
use crate::domain::{BudgetPatch, Limits, Period, Prices, Result};

const DEFAULT_MAX_ATTEMPTS: u32 = 3;
const DEFAULT_GRACE_RESPONSES: u32 = 3;
const DEFAULT_SOURCE_DAYS: u16 = 30;
const DEFAULT_HISTORY_DAYS: u16 = 14;
const DEFAULT_HISTORY_MB: u32 = 2_000;
/// Codex hands a script back to its model after about 30 seconds, which costs a turn.
const CHECK_WAIT_SECONDS: u8 = 25;

pub(super) fn merge(files: &[File]) -> Result<Settings> {
    files.iter().try_for_each(require_entitled)?;
    let max_attempts = files
        .iter()
        .filter_map(|file| file.tasks.max_attempts)
        .min();
    let trusted = || files.iter().filter(|file| file.owner < Owner::Project);
    Ok(Settings {
        files: files.iter().map(|file| file.path.clone()).collect(),
        roles: roles(files)?,
        ceiling: lowest(files, |file| &file.budget.ceiling),
        session_limits: session_limits(files),
        personal: None,
        stopping: Stopping {
            at_limit: files
                .iter()
                .find_map(|file| file.budget.at_limit)
                .unwrap_or_default(),
            grace_responses: shortened(files, DEFAULT_GRACE_RESPONSES, |file| {
                file.budget.grace_responses
            }),
        },
        max_attempts: max_attempts.map_or(DEFAULT_MAX_ATTEMPTS, u32::from),
        policies: policies(files)?,
        checks: first_of_each(files.iter(), |file| &file.checks),
        check_wait_seconds: files
            .iter()
            .find_map(|file| file.tasks.check_wait_seconds)
            .unwrap_or(CHECK_WAIT_SECONDS),
        unsandboxed: trusted()
            .map(|file| file.sandbox.exempt.clone())
            .fold(None, narrowed)
            .unwrap_or_default(),
        users_checks: trusted()
            .flat_map(|file| file.checks.values().chain(&file.exempt_checks).cloned())
            .collect(),
        prices: prices_for(files, |budget| {
            budget.ceiling.limits().cost_micro_usd.is_some()
        }),
        // This restricts nobody, so the file that knows the project best decides.
        isolate: files.iter().rev().find_map(|file| file.isolate.clone()),
        history: HistorySettings {
            enabled: files.iter().all(|file| file.history.enabled != Some(false)),
            keep_days: files
                .iter()
                .find_map(|file| file.history.keep_days)
                .map_or(DEFAULT_HISTORY_DAYS, u16::from),
            max_mb: files
                .iter()
                .find_map(|file| file.history.max_mb)
                .unwrap_or(DEFAULT_HISTORY_MB),
        },
        toolsets: toolsets(files),
        always: files.iter().flat_map(|file| file.always.clone()).collect(),
        bus: bus_limits(files),
        notify: files.iter().flat_map(|file| file.notify.clone()).collect(),
        server: None,
        serving: files
            .iter()
            .find_map(|file| file.server.as_ref())
            .map(ServerEntry::serving)
            .unwrap_or_default(),
        memory: MemorySettings {
            capture_prompts: files
                .iter()
                .all(|file| file.memory.capture_prompts != Some(false)),
            flush_on_capture: files
                .iter()
                .find_map(|file| file.memory.flush_on_capture)
                .unwrap_or(true),
            source_days: shortened(files, DEFAULT_SOURCE_DAYS, |file| file.memory.source_days),
        },
    })
}

/// Refuses a key that is not for this file to set.
fn require_entitled(file: &File) -> Result<()> {
    let is_trusted = file.owner < Owner::Project;
    let is_users = file.owner == Owner::User;
    let exempts = file
        .sandbox
        .exempt
        .as_ref()
        .is_some_and(|commands| !commands.is_empty());
    let keys = [
        ("sandbox.exempt", exempts && !is_trusted),
        (
            "budget.at_limit",
            file.budget.at_limit.is_some() && !is_trusted,
        ),
        ("notify", !file.notify.is_empty() && !is_users),
        ("history", file.history != Default::default() && !is_users),
        ("projects", !file.projects.is_empty() && !is_users),
        ("server", file.server.is_some() && !is_users),
        ("scopes", !file.scopes.is_empty() && !is_users),
    ];
    let Some((key, _)) = keys.into_iter().find(|(_, is_refused)| *is_refused) else {
        return Ok(());
    };
    let who = if is_trusted {
        "an administrator"
    } else {
        "a project"
    };
    Err(file.invalid(
        format!("{who} cannot set {key}"),
        "Only the user can allow that, in config.toml in hcx's home.",
    ))
}

fn lowest(files: &[File], limits: impl Fn(&File) -> &BudgetPatch) -> Limits {
    files
        .iter()
        .map(|file| limits(file).limits())
        .fold(Limits::default(), Limits::lower)
}

/// The lowest value. Only a trusted file can raise it above the default.
fn shortened<T: Ord + Copy>(files: &[File], default: T, value: impl Fn(&File) -> Option<T>) -> T {
    let trusted = files.iter().filter(|file| file.owner < Owner::Project);
    let chosen = trusted.filter_map(&value).min().unwrap_or(default);
    files.iter().filter_map(&value).fold(chosen, T::min)
}

/// Each name with its entry from the first file that has one.
fn first_of_each<'a, T: Clone + 'a>(
    files: impl DoubleEndedIterator<Item = &'a File>,
    table: impl Fn(&File) -> &BTreeMap<String, T>,
) -> BTreeMap<String, T> {
    files.rev().flat_map(|file| table(file).clone()).collect()
}

fn session_limits(files: &[File]) -> SessionLimits {
    let mut quota = BTreeMap::new();
    for (&window, &percent) in files.iter().flat_map(|file| &file.budget.quota) {
        quota
            .entry(window)
            .and_modify(|lowest| *lowest = percent.min(*lowest))
            .or_insert(percent);
    }
    let prices = Prices(first_of_each(
        files.iter().filter(|file| file.owner < Owner::Project),
        |file| &file.prices,
    ));
    let limits_cost = |budget: &BudgetEntry| {
        Period::ALL
            .iter()
            .any(|&period| budget.of(period).limits().cost_micro_usd.is_some())
    };
    let for_limits = prices_for(files, limits_cost);
    let is_projects = files
        .iter()
        .find(|file| limits_cost(&file.budget))
        .is_some_and(|file| file.owner == Owner::Project);
    let (prices, projects_prices) = if is_projects {
        let own = (for_limits != prices).then_some(for_limits);
        (prices, own)
    } else if files.iter().any(|file| limits_cost(&file.budget)) {
        (for_limits, None)
    } else {
        (prices, None)
    };
    SessionLimits {
        periods: Period::ALL
            .map(|period| (period, lowest(files, |file| file.budget.of(period))))
            .into(),
        quota,
        prices,
        projects_prices,
    }
}

/// A less trusted file could get around a limit on cost by pricing a model at nothing.
fn prices_for(files: &[File], limits_cost: impl Fn(&BudgetEntry) -> bool) -> Prices {
    let may_price = files
        .iter()
        .find(|file| limits_cost(&file.budget))
        .map_or(Owner::Project, |file| file.owner);
    Prices(first_of_each(
        files.iter().filter(|file| file.owner <= may_price),
        |file| &file.prices,
    ))
}

fn toolsets(files: &[File]) -> Vec<Toolset> {
    // Without missions, what a file has set for them would bind nobody.
    let may_end_missions = files
        .iter()
        .find(|file| file.governs() || !file.rules.is_empty() || !file.presets.is_empty())
        .map_or(Owner::Project, |file| file.owner);
    let is_on = |set: &Toolset| {
        let mut heard = files
            .iter()
            .filter(|file| *set != Toolset::Ledger || file.owner <= may_end_missions);
        heard
            .find_map(|file| file.toolsets.get(set))
            .is_none_or(|&on| on)
    };
    Toolset::ALL.into_iter().filter(is_on).collect()
}

fn bus_limits(files: &[File]) -> BusLimits {
    let lower = |of: fn(BusLimits<Option<u32>>) -> Option<u32>| {
        files.iter().filter_map(|file| of(file.bus)).min()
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
        merge(&[
            File {
                owner: Owner::User,
                ..user
            },
            project,
        ])
        .unwrap()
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
             roles.luna.efforts = ['high', 'max']\nroles.sol.may_spawn = \
             ['terra']\nroles.terra.models = ['a']
             checks.test.run = ['make']",
            "budget.ceiling = { tokens = 900, tool_calls = 5, cost_usd = 1.5 \
             }\ntasks.max_attempts = 9
             roles.luna.efforts = ['low', 'max']\nroles.sol.may_spawn = \
             ['luna']\nroles.terra.models = ['b']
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
