//! Lays the project's settings over the user's. Where both speak, the project can only be stricter.

use std::collections::{BTreeMap, BTreeSet};

use super::server::ServerEntry;
use super::settings::{
    BusLimits, File, MemorySettings, Mode, PolicyEntry, PolicySource, PolicySpec, Role, Settings,
    Toolset,
};
use crate::domain::{Digest, Limits, Result, text};

const DEFAULT_MAX_ATTEMPTS: u32 = 3;
const DEFAULT_SOURCE_DAYS: u16 = 30;
/// Codex hands a script back to its model after about 30 seconds, which costs a turn.
const CHECK_WAIT_SECONDS: u8 = 25;

macro_rules! built_in {
    ($name:literal, $gate:literal) => {
        (
            $name,
            PolicySource::BuiltIn {
                gate: $gate,
                wasm: include_bytes!(concat!("../../assets/policies/", $name, ".wasm")),
            },
        )
    };
}

/// In the order that they are asked.
pub(super) const BUILT_IN: [(&str, PolicySource); 5] = [
    built_in!("spawn", "spawn"),
    built_in!("effort", "effort"),
    built_in!("budget", "budget"),
    built_in!("reviewer", "review"),
    built_in!("writes", "tool"),
];

pub(super) fn merge(user: &File, project: &File) -> Result<Settings> {
    let ceilings = [user, project].map(|file| file.budget.ceiling.limits());
    let max_attempts = [user, project]
        .into_iter()
        .filter_map(|file| file.tasks.max_attempts)
        .min();
    let users_own = [
        ("sandbox.exempt", !project.sandbox.exempt.is_empty()),
        ("server", project.server.is_some()),
        ("scopes", !project.scopes.is_empty()),
    ];
    if let Some((key, _)) = users_own.into_iter().find(|(_, is_set)| *is_set) {
        let hint = format!("Only the user can allow that, in {}.", user.path.display());
        return Err(project.invalid(format!("a project cannot set {key}"), hint));
    }
    Ok(Settings {
        roles: roles(user, project)?,
        ceiling: Limits::from_fn(|measure| {
            ceilings.iter().filter_map(|ceiling| ceiling[measure]).min()
        }),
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
        prices: project
            .prices
            .clone()
            .into_iter()
            .chain(user.prices.clone())
            .collect(),
        toolsets: toolsets(user, project),
        bus: bus_limits(user, project),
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

fn toolsets(user: &File, project: &File) -> Vec<Toolset> {
    // Without missions, what the user has set for them would bind nobody.
    let governs = user.governs();
    let is_on = |set: &Toolset| {
        let theirs = project
            .toolsets
            .get(set)
            .filter(|_| *set != Toolset::Ledger || !governs);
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

fn default_roles() -> BTreeMap<String, Role> {
    let words = |list: &str| list.split_whitespace().map(String::from).collect();
    let role = |name: &str, model, efforts, may_spawn| {
        (
            name.into(),
            Role {
                models: words(model),
                efforts: words(efforts),
                may_spawn: words(may_spawn),
            },
        )
    };
    BTreeMap::from([
        role("sol", "gpt-5.6-sol", "high xhigh max", "terra reviewer"),
        role("terra", "gpt-5.6-terra", "xhigh max", "luna reviewer"),
        role("luna", "gpt-5.6-luna", "high xhigh max", ""),
        role("reviewer", "gpt-5.6-luna", "high xhigh max", ""),
    ])
}

fn roles(user: &File, project: &File) -> Result<BTreeMap<String, Role>> {
    let mut roles = default_roles();
    for name in user.roles.keys().chain(project.roles.keys()) {
        let [ours, theirs] =
            [user, project].map(|file| file.roles.get(name).cloned().unwrap_or_default());
        let role = roles.entry(name.clone()).or_default();
        for (list, ours, theirs) in [
            (&mut role.models, ours.models, theirs.models),
            (&mut role.efforts, ours.efforts, theirs.efforts),
        ] {
            // A role needs a model and an effort, so the user's stand when the two share none.
            let shared = narrowed(ours.clone(), theirs)
                .filter(|shared| !shared.is_empty() || ours.is_none());
            *list = shared.or(ours).unwrap_or(list.clone());
        }
        role.may_spawn =
            narrowed(ours.may_spawn, theirs.may_spawn).unwrap_or(role.may_spawn.clone());
    }
    for file in [user, project] {
        for (name, entry) in &file.roles {
            let is_plain =
                |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
            if name.is_empty() || !name.chars().all(is_plain) {
                return Err(file.invalid(
                    format!("{name:?} cannot name a role"),
                    "Use a-z, 0-9, `-` and `_`.",
                ));
            }
            if roles
                .get(name)
                .is_some_and(|role| role.models.is_empty() || role.efforts.is_empty())
            {
                let others = roles
                    .keys()
                    .map(String::as_str)
                    .filter(|other| other != name);
                let hint = text::suggest(name, others)
                    .unwrap_or_else(|| "List at least one of each.".into());
                return Err(file.invalid(format!("roles.{name} needs models and efforts"), hint));
            }
            if let Some(unknown) = entry
                .may_spawn
                .iter()
                .flatten()
                .find(|other| !roles.contains_key(*other))
            {
                let hint = format!("Use one of: {}.", text::join(roles.keys()));
                return Err(file.invalid(
                    format!("roles.{name}.may_spawn names no role {unknown:?}"),
                    hint,
                ));
            }
        }
    }
    Ok(roles)
}

fn narrowed(user: Option<Vec<String>>, project: Option<Vec<String>>) -> Option<Vec<String>> {
    match (user, project) {
        (Some(user), Some(project)) => Some(
            project
                .into_iter()
                .filter(|item| user.contains(item))
                .collect(),
        ),
        (user, project) => user.or(project),
    }
}

fn policies(user: &File, project: &File) -> Result<Vec<PolicySpec>> {
    let built_in = BUILT_IN.map(|(name, _)| name);
    let named: BTreeSet<_> = user
        .policies
        .keys()
        .chain(project.policies.keys())
        .map(String::as_str)
        .collect();
    let mut specs = Vec::new();
    for name in built_in
        .into_iter()
        .chain(named.into_iter().filter(|name| !built_in.contains(name)))
    {
        let [ours, theirs] =
            [user, project].map(|file| file.policies.get(name).cloned().unwrap_or_default());
        let (our_source, their_source) =
            (source(user, name, &ours)?, source(project, name, &theirs)?);
        // Whoever names a component or configures one means it to be enforced, unless they say otherwise.
        let implied = |entry: &PolicyEntry| {
            (entry.path.is_some() || !entry.settings.is_empty()).then_some(Mode::Enforce)
        };
        let mode = |entry: &PolicyEntry| entry.mode.or(implied(entry));
        let users_mode = mode(&ours).or(user.relies_on(name).then_some(Mode::Enforce));
        let Some(source) = our_source.clone().or(their_source.clone()) else {
            let file = if user.policies.contains_key(name) {
                user
            } else {
                project
            };
            let hint = text::suggest(name, built_in)
                .unwrap_or_else(|| "Give it `path` and `sha256`.".into());
            return Err(file.invalid(
                format!("policies.{name} is not built in and has no path"),
                hint,
            ));
        };
        // A project may not reconfigure a component that the user brought, even by adding a key.
        let added = theirs
            .settings
            .clone()
            .into_iter()
            .filter(|_| ours.path.is_none());
        let binding = PolicySpec {
            name: name.into(),
            source: source.clone(),
            mode: users_mode.max(mode(&theirs)).unwrap_or_default(),
            mode_for_operators_limits: (name == "budget").then(|| users_mode.unwrap_or_default()),
            settings: added.chain(ours.settings.clone()).collect(),
            compiling: false,
        };
        // hcx cannot tell which of two settings is the stricter, so where the files differ both are asked.
        let source = their_source.unwrap_or(source);
        let inherited = ours
            .settings
            .clone()
            .into_iter()
            .filter(|_| source == binding.source);
        let second = PolicySpec {
            settings: inherited.chain(theirs.settings).collect(),
            source,
            ..binding.clone()
        };
        let differs = second != binding && theirs.mode != Some(Mode::Off);
        specs.push(binding);
        specs.extend(differs.then(|| PolicySpec {
            mode: theirs.mode.unwrap_or(second.mode),
            ..second
        }));
    }
    Ok(specs)
}

fn source(file: &File, name: &str, entry: &PolicyEntry) -> Result<Option<PolicySource>> {
    let built_in = BUILT_IN
        .into_iter()
        .find(|(built_in, _)| *built_in == name)
        .map(|(_, source)| source);
    let path = entry
        .path
        .as_ref()
        .map(|path| file.path.with_file_name("").join(path));
    match (built_in, path, entry.sha256) {
        (built_in, None, None) => Ok(built_in),
        (Some(_), ..) => {
            let hint = "Give your component another name, and set this one's mode to \"off\".";
            Err(file.invalid(
                format!("policies.{name} is built in, so it takes no path or sha256"),
                hint,
            ))
        }
        (None, Some(path), Some(sha256)) => Ok(Some(PolicySource::File { path, sha256 })),
        (None, None, Some(_)) => {
            Err(file.invalid(format!("policies.{name} has no path"), "Add `path`."))
        }
        (None, Some(path), None) => {
            let digest = PolicySource::read_file(&path).map_or("<its SHA-256>".into(), |bytes| {
                Digest::of(bytes).to_string()
            });
            Err(file.invalid(
                format!("policies.{name} is not pinned"),
                format!("Add sha256 = \"{digest}\"."),
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
