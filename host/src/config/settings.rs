//! The settings files: their format, and reading them with errors that point at the line.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::server::{Server, ServerEntry, Serving};
use super::{Environment, Home, Project, merge};
use crate::domain::{BudgetPatch, Code, Digest, Error, Limits, Price, Result, Scope, json, text};
use crate::os::files::read_if_present;

/// Weakest first. An effort that is not listed here ranks above them all.
const EFFORTS: [&str; 8] = [
    "none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra",
];

/// The user's and the project's files, merged over the defaults.
#[derive(Clone, Debug)]
pub struct Settings {
    pub roles: BTreeMap<String, Role>,
    pub ceiling: Limits,
    pub max_attempts: u32,
    pub policies: Vec<PolicySpec>,
    pub checks: BTreeMap<String, Check>,
    /// How long a tool call waits for checks before it answers `check_running`.
    pub check_wait_seconds: u8,
    /// The exact commands that the user lets run outside the sandbox.
    pub unsandboxed: Vec<Vec<String>>,
    pub prices: BTreeMap<String, Price>,
    pub toolsets: Vec<Toolset>,
    pub bus: BusLimits,
    pub memory: MemorySettings,
    /// Present in team mode, where its settings decide.
    pub server: Option<Server>,
    /// What applies when this machine is itself a team's server.
    pub serving: Serving,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings<Switch = bool, Days = u16> {
    pub capture_prompts: Switch,
    pub flush_on_capture: Switch,
    pub source_days: Days,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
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

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BusLimits<T = u32> {
    /// Online at once under one controller.
    pub max_workers: T,
    pub max_depth: T,
    /// How often a task is claimed before its claimants' deaths fail it.
    pub max_claims: T,
    pub task_timeout_seconds: T,
}

#[derive(Clone, Debug, Default)]
pub struct Role {
    /// The first is used for spawns.
    pub models: Vec<String>,
    pub efforts: Vec<String>,
    pub may_spawn: Vec<String>,
}

impl Role {
    pub fn model(&self) -> String {
        self.models.first().cloned().unwrap_or_default()
    }

    pub fn lowest_effort(&self) -> String {
        let rank = |effort: &&String| {
            EFFORTS
                .iter()
                .position(|known| known == effort)
                .unwrap_or(EFFORTS.len())
        };
        self.efforts
            .iter()
            .min_by_key(rank)
            .cloned()
            .unwrap_or_default()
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
    schemars::JsonSchema,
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
    /// Its gate is known, so that a call which asks another need not load it.
    BuiltIn {
        gate: &'static str,
        wasm: &'static [u8],
    },
    File {
        path: PathBuf,
        sha256: Digest,
    },
}

impl PolicySource {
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
    pub settings: Map<String, Value>,
    /// Another process is compiling it, and this one has no time to.
    pub compiling: bool,
}

impl PolicySpec {
    pub fn is_built_in(&self) -> bool {
        matches!(self.source, PolicySource::BuiltIn { .. })
    }

    /// A built-in has nothing to say out of a mission, unless it was given `require_mission`.
    pub fn reaches_beyond_missions(&self) -> bool {
        self.mode != Mode::Off
            && (!self.is_built_in() || self.settings.contains_key("require_mission"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub run: Vec<String>,
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    #[serde(default)]
    pub optional: bool,
}

/// One file, as written.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    #[serde(skip)]
    pub path: PathBuf,
    pub roles: BTreeMap<String, RoleEntry>,
    pub budget: BudgetEntry,
    pub tasks: TasksEntry,
    pub policies: BTreeMap<String, PolicyEntry>,
    pub checks: BTreeMap<String, Check>,
    pub sandbox: SandboxEntry,
    pub server: Option<ServerEntry>,
    /// On a server, the file that stands for each project's own.
    pub scopes: BTreeMap<String, PathBuf>,
    pub toolsets: BTreeMap<Toolset, bool>,
    pub bus: BusLimits<Option<u32>>,
    pub memory: MemorySettings<Option<bool>, Option<u16>>,
    pub prices: BTreeMap<String, Price>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SandboxEntry {
    pub exempt: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleEntry {
    pub models: Option<Vec<String>>,
    pub efforts: Option<Vec<String>>,
    pub may_spawn: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BudgetEntry {
    pub ceiling: BudgetPatch,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TasksEntry {
    pub max_attempts: Option<std::num::NonZeroU32>,
    pub check_wait_seconds: Option<u8>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyEntry {
    pub path: Option<PathBuf>,
    pub sha256: Option<Digest>,
    pub mode: Option<Mode>,
    pub settings: Map<String, Value>,
}

impl File {
    pub fn read(path: PathBuf) -> Result<Self> {
        let text = read_if_present(&path)?.unwrap_or_default();
        Self::parse(path, &text)
    }

    pub fn parse(path: PathBuf, text: &str) -> Result<Self> {
        let file = Self {
            path: path.clone(),
            ..parse_toml(&path, text)?
        };
        if let Some((name, _)) = file.checks.iter().find(|(_, check)| check.run.is_empty()) {
            return Err(file.invalid(
                format!("checks.{name}.run is empty"),
                "List the program and its arguments.",
            ));
        }
        if let Some((model, _)) = file.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(file.invalid(
                format!("a price of {model} is out of range"),
                "Give USD per million tokens.",
            ));
        }
        Ok(file)
    }

    pub fn server(&self, environment: &Environment) -> Result<Option<Server>> {
        let mut entry = self.server.clone().unwrap_or_default();
        entry.ca_file = entry.ca_file.map(|file| environment.home.root.join(file));
        Server::choose(&environment.server, &entry)
    }

    pub fn governs(&self) -> bool {
        !self.budget.ceiling.is_empty()
            || !self.roles.is_empty()
            || !self.checks.is_empty()
            || !self.policies.is_empty()
    }

    /// Whether the file sets something that only this built-in policy enforces.
    pub fn relies_on(&self, policy: &str) -> bool {
        match policy {
            "budget" => !self.budget.ceiling.is_empty(),
            "spawn" | "effort" => !self.roles.is_empty(),
            _ => false,
        }
    }

    pub fn invalid(&self, problem: String, hint: impl Into<String>) -> Error {
        Code::InvalidArgument.error(format!("{}: {problem}.", self.path.display()), hint)
    }
}

/// An error gives the line, and for a mistyped key the likely one.
pub fn parse_toml<T: serde::de::DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    // As with JSON, a parsed value takes far more room than its text. Each follows one of these marks.
    if text.matches([',', '=', '[', '.']).count() > json::MAX_VALUES {
        let message = format!("{} holds over {} values.", path.display(), json::MAX_VALUES);
        return Code::TooLarge.refuse(message, "Check that it is the right file.");
    }
    toml_edit::de::from_str(text).map_err(|cause| {
        let before = text
            .as_bytes()
            .get(..cause.span().map_or(0, |span| span.start))
            .unwrap_or_default();
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        let hint =
            text::suggest_for_serde(cause.message()).unwrap_or_else(|| "Correct that line.".into());
        Code::InvalidArgument.error(
            format!(
                "{}, line {line}: {}.",
                path.display(),
                cause.message().trim()
            ),
            hint,
        )
    })
}

impl Settings {
    pub const BUILT_IN: [(&str, PolicySource); 5] = merge::BUILT_IN;

    pub fn defaults() -> Result<Self> {
        merge::merge(&File::default(), &File::default())
    }

    pub fn is_built_in(policy: &str) -> bool {
        merge::BUILT_IN.iter().any(|(name, _)| *name == policy)
    }

    pub fn load(home: &Home, project: &Project) -> Result<Self> {
        merge::merge(
            &File::read(home.settings_file())?,
            &File::read(project.settings_file())?,
        )
    }

    /// The team's server, whatever the project.
    pub fn server(environment: &Environment) -> Result<Option<Server>> {
        File::read(environment.home.settings_file())?.server(environment)
    }

    /// What a server applies to a project: its own file, with that of the first of `scopes` to have one.
    pub fn for_scopes<'a>(
        home: &Home,
        scopes: impl IntoIterator<Item = &'a Scope>,
    ) -> Result<Self> {
        let user = File::read(home.settings_file())?;
        let named = scopes
            .into_iter()
            .find_map(|scope| user.scopes.get(&scope.0));
        let Some(path) = named.map(|path| home.root.join(path)) else {
            return merge::merge(&user, &File::default());
        };
        if !path.is_file() {
            return Err(user.invalid(
                format!("[scopes] names {}, which is no file", path.display()),
                "Correct the path.",
            ));
        }
        merge::merge(&user, &File::read(path)?)
    }

    /// The scopes that have a file of their own on a server, each with that file.
    pub fn scope_files(home: &Home) -> Result<BTreeMap<String, PathBuf>> {
        Ok(File::read(home.settings_file())?.scopes)
    }

    /// Whether a project's file says something that a team's server would decide instead.
    pub fn project_governs(project: &Project) -> bool {
        File::read(project.settings_file()).is_ok_and(|file| file.governs())
    }

    pub fn of_user(home: &Home) -> Result<Self> {
        merge::merge(&File::read(home.settings_file())?, &File::default())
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
                    "None are configured. Only the user can add one, in .codex/hcx.toml.".into()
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
