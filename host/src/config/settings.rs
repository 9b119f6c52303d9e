//! The settings files: their format, and reading them with errors that point at the line.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Isolation;
use super::server::{Server, Serving};
use crate::conventions::SETTINGS_FILE;
use crate::domain::{
    AtLimit, Code, Digest, ExactCommand, Limits, Patterns, Period, Prices, ProjectPath, Result,
    WindowLength, text,
};

/// Weakest first. An effort that is not listed here ranks above them all.
const EFFORTS: [&str; 8] = [
    "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra",
];

/// The user's and the project's files, merged over the defaults.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The files that were merged, and those that would have been if they existed.
    pub files: Vec<PathBuf>,
    pub roles: BTreeMap<String, Role>,
    pub ceiling: Limits,
    pub session_limits: SessionLimits,
    /// In team mode, the settings under which this machine enforces its user's own session limits, on its own ledger.
    pub personal: Option<std::sync::Arc<Settings>>,
    pub stopping: Stopping,
    pub max_attempts: u32,
    pub policies: Vec<PolicySpec>,
    pub checks: BTreeMap<String, Check>,
    /// How long a tool call waits for checks before it answers `check_running`.
    pub check_wait_seconds: u8,
    /// The exact commands that the user lets run outside the sandbox.
    pub unsandboxed: Vec<Vec<String>>,
    /// The checks of the user's own file. Only their `cwd` and `env` apply outside the sandbox.
    pub users_checks: Vec<Check>,
    /// The commands that the user has approved for good in this project.
    pub always: Vec<ExactCommand>,
    /// The prices that missions are charged at.
    pub prices: Prices,
    pub toolsets: Vec<Toolset>,
    pub bus: BusLimits,
    pub memory: MemorySettings,
    pub history: HistorySettings,
    /// None leaves it to [`Isolation::usual`].
    pub isolate: Option<Isolation>,
    /// The program and arguments that are given each piece of news. Empty if there is none.
    pub notify: Vec<String>,
    /// Present in team mode, where its settings decide.
    pub server: Option<Server>,
    /// What applies when this machine is itself a team's server.
    pub serving: Serving,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(
    inline,
    bound = "Switch: JsonSchema + Default + Serialize, Days: JsonSchema + Default + Serialize"
)]
pub struct MemorySettings<Switch = bool, Days = u16> {
    /// Whether the person's prompts are stored.
    pub capture_prompts: Switch,
    /// Whether they propose memories at once, or only at `hcx memory flush`.
    pub flush_on_capture: Switch,
    /// How long a stored prompt stays.
    pub source_days: Days,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Toolset {
    Ledger,
    Bus,
    Memory,
}

impl Toolset {
    pub const ALL: [Self; 3] = [Self::Ledger, Self::Bus, Self::Memory];
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline, bound = "T: JsonSchema + Default + Serialize")]
pub struct BusLimits<T = u32> {
    /// How many workers may be online at once under one top-level agent.
    pub max_workers: T,
    /// How deep workers may start workers.
    pub max_depth: T,
    /// How often a task is claimed before its claimants' deaths fail it.
    pub max_claims: T,
    /// How long a worker may take over one task.
    pub task_timeout_seconds: T,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct HistorySettings {
    /// Whether sessions' turns are recorded. Missions take their snapshots regardless.
    pub enabled: bool,
    pub keep_days: u16,
    pub max_mb: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Role {
    /// A task runs on the first unless its parent chooses another.
    pub models: Vec<String>,
    pub efforts: Vec<String>,
    pub may_spawn: Vec<String>,
}

impl Role {
    pub fn model(&self) -> String {
        self.models.first().cloned().unwrap_or_default()
    }

    /// A task runs at this effort unless its parent chooses another.
    pub fn lowest_effort(&self) -> String {
        self.efforts_from_lowest()
            .into_iter()
            .next()
            .unwrap_or_default()
    }

    pub fn efforts_from_lowest(&self) -> Vec<String> {
        let mut efforts = self.efforts.clone();
        efforts.sort_by_key(|effort| {
            let rank = EFFORTS.iter().position(|known| known == effort);
            rank.unwrap_or(EFFORTS.len())
        });
        efforts
    }
}

/// Weakest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Off,
    Monitor,
    #[default]
    Enforce,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicySource {
    /// A component that is embedded in hcx. Its gates are given here, so that a call on another gate
    /// need not load it.
    BuiltIn {
        gates: &'static [&'static str],
        wasm: &'static [u8],
        sha256: Digest,
    },
    File {
        path: PathBuf,
        sha256: Digest,
    },
    /// A pack that the settings pin, and that has not been fetched.
    MissingPack,
}

impl PolicySource {
    pub fn digest(&self) -> Digest {
        match self {
            Self::BuiltIn { sha256, .. } | Self::File { sha256, .. } => *sha256,
            Self::MissingPack => Digest::of(""),
        }
    }

    /// A component's bytes. Its path may come from a project's settings, and so lead anywhere.
    pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
        const MAX_BYTES: u64 = 128 << 20;
        let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(format!(
                "{} is not a file of at most {MAX_BYTES} bytes",
                path.display()
            ));
        }
        // A file under /proc has a length of 0 however much it yields.
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        let file = std::fs::File::open(path).map_err(unreadable)?;
        file.take(metadata.len())
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;
        Ok(bytes)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicySpec {
    pub name: String,
    pub source: PolicySource,
    pub mode: Mode,
    /// For the built-in `budget` policy, its mode by the user's file alone. A project cannot switch off the limits
    /// that the operator has put on a mission.
    pub mode_for_operators_limits: Option<Mode>,
    pub settings: std::sync::Arc<Map<String, Value>>,
    /// Whether another process is still compiling it, so that this one must not wait for that.
    pub compiling: bool,
    pub extent: Extent,
    /// Whether it is asked on the agent's own machine even where a team's server decides.
    pub is_personal: bool,
    pub is_administrators: bool,
    /// For the built-in `rules`, the file whose rules these are.
    pub rules_file: Option<PathBuf>,
}

/// Where the built-in loop breaker applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Missions,
    /// Nobody asked for it outside missions, so a fault there denies no call.
    EverywhereByDefault,
    Everywhere,
}

impl PolicySpec {
    pub fn is_loop_breaker(&self) -> bool {
        self.is_built_in() && self.name.ends_with("progress")
    }

    pub fn is_rules(&self) -> bool {
        self.is_built_in() && self.name.ends_with("rules")
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.source, PolicySource::BuiltIn { .. })
    }

    /// A built-in has nothing to say out of a mission, unless it applies the rules, breaks loops everywhere, or was
    /// given `require_mission`.
    pub fn reaches_beyond_missions(&self) -> bool {
        self.mode != Mode::Off
            && (!self.is_built_in()
                || self.is_rules()
                || self.extent != Extent::Missions
                || self.settings.contains_key("require_mission"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The program and its arguments.
    pub run: Vec<String>,
    /// After this, 600 by default, its process group is ended.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// Whether it runs only for tasks that name it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Whether it is left out when a session's turn ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missions_only: bool,
    /// If any patterns are given, it runs only when a file that they match has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The folder that it runs in, from the root of the worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<ProjectPath>,
    /// Variables to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The files that define it, as in a .gitignore file. Only the person can allow a change to them.
    // Only the ledger's side needs them, so they are never sent to a client.
    #[serde(default, skip_serializing)]
    pub protects: Vec<String>,
}

impl Check {
    /// `name` is this check's, for the error.
    pub fn protected(&self, name: &str) -> Result<Patterns> {
        Patterns::new(&self.protects).map_err(|error| {
            Code::InvalidArgument.error(
                format!("checks.{name}.protects: {}", error.message),
                "The user must correct it in hcx's settings.",
            )
        })
    }

    /// A pattern that cannot be read must not switch the check off.
    pub fn is_concerned_by<'a>(&self, mut changed: impl Iterator<Item = &'a ProjectPath>) -> bool {
        self.paths.is_empty()
            || Patterns::new(&self.paths)
                .map_or(true, |it| changed.any(|path| it.matches(path.as_str())))
    }

    /// Two checks with the same identity run the same thing.
    pub fn identity(&self) -> Digest {
        Digest::of(serde_json::json!([self.run, self.cwd, self.env]).to_string())
    }

    pub fn has_cwd_or_env(&self) -> bool {
        self.cwd.is_some() || !self.env.is_empty()
    }
}

impl Settings {
    /// Every file on which these settings and their policies depend.
    pub fn sources(&self) -> Vec<PathBuf> {
        let components = self.policies.iter().filter_map(|spec| match &spec.source {
            PolicySource::File { path, .. } => Some(path),
            _ => None,
        });
        self.files.iter().chain(components).cloned().collect()
    }

    /// These settings, with each role on this host's own models.
    pub fn for_host(
        self: std::sync::Arc<Self>,
        host: Option<crate::domain::HostId>,
    ) -> std::sync::Arc<Self> {
        let model_for = crate::conventions::of(host.unwrap_or_default()).model_for;
        if self
            .roles
            .values()
            .flat_map(|role| &role.models)
            .all(|model| model_for(model) == model)
        {
            return self;
        }
        let mut own = std::sync::Arc::unwrap_or_clone(self);
        for role in own.roles.values_mut() {
            role.models = role
                .models
                .iter()
                .map(|model| model_for(model).into())
                .collect();
            role.models.dedup();
        }
        own.into()
    }

    /// Whether every thread is metered, in a mission or not.
    pub fn watches_sessions(&self) -> bool {
        self.limits_sessions() || self.breaks_loops(Extent::EverywhereByDefault)
    }

    /// Whether a file has asked for that.
    pub fn limits_sessions(&self) -> bool {
        !self.session_limits.is_empty() || self.breaks_loops(Extent::Everywhere)
    }

    fn breaks_loops(&self, extent: Extent) -> bool {
        self.policies
            .iter()
            .any(|spec| spec.extent == extent && spec.mode != Mode::Off)
    }

    /// Whether the user's own file, and not only a project's, defines this check.
    pub fn is_users(&self, check: &Check) -> bool {
        self.users_checks
            .iter()
            .any(|own| own.identity() == check.identity())
    }

    /// Whether the built-in policy of this name is in force, and its denials take effect.
    pub fn enforces(&self, built_in: &str) -> bool {
        let is_it = |spec: &&PolicySpec| spec.is_built_in() && spec.name == built_in;
        self.policies
            .iter()
            .filter(is_it)
            .any(|spec| spec.mode == Mode::Enforce)
    }

    pub fn has(&self, toolset: Toolset) -> bool {
        self.toolsets.contains(&toolset)
    }

    pub fn role(&self, name: &str) -> Result<&Role> {
        self.roles.get(name).ok_or_else(|| {
            let hint = format!("Use one of: {}.", text::join(self.roles.keys()));
            Code::InvalidArgument.error(format!("There is no role {name:?}."), hint)
        })
    }

    pub fn check(&self, name: &str) -> Result<&Check> {
        self.checks.get(name).ok_or_else(|| {
            let hint = match self.checks.is_empty() {
                true => {
                    format!("None are configured. Only the user can add one, in {SETTINGS_FILE}.")
                }
                false => format!("Use one of: {}.", text::join(self.checks.keys())),
            };
            Code::InvalidArgument.error(format!("There is no check {name:?}."), hint)
        })
    }

    /// The checks that every top-level task runs.
    pub fn required_checks(&self) -> Vec<String> {
        self.checks
            .iter()
            .filter(|(_, check)| !check.optional)
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// What happens to a thread that has reached a limit.
#[derive(Clone, Copy, Debug)]
pub struct Stopping {
    pub at_limit: AtLimit,
    pub grace_responses: u32,
}

/// The limits that need no mission.
#[derive(Clone, Debug, Default)]
pub struct SessionLimits {
    pub periods: BTreeMap<Period, Limits>,
    /// The percent of each window of the subscription that may be used.
    pub quota: BTreeMap<WindowLength, u8>,
    /// The user's own prices, at which every period is counted.
    pub prices: Prices,
    /// Present if the project has prices of its own, and only the project limits the cost.
    pub projects_prices: Option<Prices>,
}

impl SessionLimits {
    pub fn is_empty(&self) -> bool {
        self.periods.values().all(Limits::is_unlimited) && self.quota.is_empty()
    }

    pub fn of(&self, period: Period) -> Limits {
        self.periods.get(&period).copied().unwrap_or_default()
    }
}
