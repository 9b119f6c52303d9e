//! One settings file as it is written, and errors that point at its line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::pin::Pin;
use super::project::Project;
use super::rules::{Preset, Rule};
use super::server::{Server, ServerEntry};
use super::settings::{BusLimits, Check, MemorySettings, Mode, Toolset};
use super::{Environment, Isolation};
use crate::domain::{
    AtLimit, BudgetPatch, Code, Digest, Error, ExactCommand, Measure, Patterns, Period, Price,
    Result, WindowLength, json, text,
};
use crate::os::files::read_if_present;

/// No variable moves this file, since the user could then point it elsewhere.
pub const ADMINISTRATORS_FILE: &str = "/etc/hcx/config.toml";

/// Whose file it is. Each may tighten what those before it have set, and never loosen it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Owner {
    Administrator,
    User,
    #[default]
    Project,
}

/// One settings file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    pub owner: Owner,
    /// For a pack's file, the name that the pack is pinned under.
    #[serde(skip)]
    pub pack: Option<String>,
    /// Whether it stands for a pack that has not been fetched.
    #[serde(skip)]
    pub is_missing: bool,
    #[serde(skip)]
    pub is_monitored: bool,
    /// The presets of rules that are on.
    pub presets: Vec<Preset>,
    pub roles: BTreeMap<String, RoleEntry>,
    pub budget: BudgetEntry,
    pub tasks: TasksEntry,
    pub policies: BTreeMap<String, PolicyEntry>,
    pub rules: Vec<Rule>,
    pub packs: BTreeMap<String, Pin>,
    pub checks: BTreeMap<String, Check>,
    pub sandbox: SandboxEntry,
    pub server: Option<ServerEntry>,
    /// On a server, by scope, the file that stands for that project's own.
    pub scopes: BTreeMap<String, PathBuf>,
    /// `ledger`, `bus` or `memory`. False removes that set's tools, and its work in the hooks.
    pub toolsets: BTreeMap<Toolset, bool>,
    pub bus: BusLimits<Option<u32>>,
    pub memory: MemorySettings<Option<bool>, Option<u16>>,
    pub prices: BTreeMap<String, Price>,
    /// A command that is told of each new item in the inbox. Not in a project's file.
    pub notify: Vec<String>,
    pub history: HistoryEntry,
    pub isolate: Option<Isolation>,
    /// What the user allows in one project alone, by the folder of its main worktree.
    pub projects: BTreeMap<PathBuf, ProjectEntry>,
    /// The checks that `projects` exempts in the project at hand.
    #[serde(skip)]
    pub exempt_checks: Vec<Check>,
    #[serde(skip)]
    pub always: Vec<ExactCommand>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct HistoryEntry {
    /// Whether turns are snapshotted. `[history]` is not for a project's file.
    pub enabled: Option<bool>,
    /// How long snapshots and scratch files stay.
    pub keep_days: Option<std::num::NonZeroU16>,
    /// Past this size younger snapshots go too, but never those of the last hour.
    pub max_mb: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProjectEntry {
    /// The checks that run outside the sandbox, each with its folder and its variables.
    pub exempt: Vec<Check>,
    /// The commands that no rule of the user's or the project's asks about.
    pub always: Vec<ExactCommand>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SandboxEntry {
    /// Exact commands that run outside the sandbox in every project, without a project's `cwd` and `env`. Not in a project's file.
    pub exempt: Option<Vec<Vec<String>>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleEntry {
    /// The first is the default.
    pub models: Option<Vec<String>>,
    /// The lowest is the default.
    pub efforts: Option<Vec<String>>,
    /// The roles that it may give tasks to.
    pub may_spawn: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BudgetEntry {
    /// The most that all missions of one session together may use.
    #[schemars(schema_with = "limits_schema")]
    pub ceiling: BudgetPatch,
    /// The most that all threads of one session may use, in `tokens`, `cost_usd` or `children`.
    #[schemars(schema_with = "limits_schema")]
    pub session: BudgetPatch,
    /// The most that all sessions may use, from local midnight.
    #[schemars(schema_with = "limits_schema")]
    pub day: BudgetPatch,
    /// The same, from Monday.
    #[schemars(schema_with = "limits_schema")]
    pub week: BudgetPatch,
    /// The same, from the first of the month.
    #[schemars(schema_with = "limits_schema")]
    pub month: BudgetPatch,
    /// The percent of each window of the subscription, such as 5h or 7d, that may be used.
    pub quota: BTreeMap<WindowLength, u8>,
    /// Where loops are stopped.
    pub loop_breaker: Option<LoopBreaker>,
    /// How a thread is halted. Not in a project's file.
    pub at_limit: Option<AtLimit>,
    /// The responses that an agent gets to finish up at a mission's or a task's limit.
    pub grace_responses: Option<u32>,
}

impl BudgetEntry {
    pub fn of(&self, period: Period) -> &BudgetPatch {
        match period {
            Period::Session => &self.session,
            Period::Day => &self.day,
            Period::Week => &self.week,
            Period::Month => &self.month,
        }
    }
}

/// In a file an amount may be text, such as "2M". The tools' own schema leaves that out, since it costs tokens.
fn limits_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let amounts = Map::from_iter(Measure::ALL.map(|measure| {
        (
            measure.to_string(),
            serde_json::json!({ "type": ["number", "string"] }),
        )
    }));
    schemars::json_schema!({ "type": "object", "properties": amounts, "additionalProperties": false })
}

/// Where the built-in `progress` policy applies.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoopBreaker {
    Missions,
    Everywhere,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TasksEntry {
    /// A task fails after this many.
    pub max_attempts: Option<std::num::NonZeroU32>,
    /// How long a tool waits for checks before it answers `check_running`.
    pub check_wait_seconds: Option<u8>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PolicyEntry {
    /// The component, unless it is built in.
    pub path: Option<PathBuf>,
    /// The component's digest.
    pub sha256: Option<Digest>,
    /// `monitor` records verdicts and denies nothing.
    pub mode: Option<Mode>,
    /// Passed to the policy. `spawn` takes `max_depth`, `max_children`, and `require_mission`, which denies any spawn outside a mission.
    pub settings: Map<String, Value>,
}

impl File {
    pub fn read(path: PathBuf) -> Result<Self> {
        let text = read_if_present(&path)?.unwrap_or_default();
        Self::parse(path, &text)
    }

    pub fn parse(path: PathBuf, text: &str) -> Result<Self> {
        Self {
            path: path.clone(),
            ..parse_toml(&path, text)?
        }
        .validated()
    }

    /// None if these are no valid settings.
    pub fn of_value(path: &Path, value: &Value) -> Option<Self> {
        Self {
            path: path.into(),
            ..Self::deserialize(value).ok()?
        }
        .validated()
        .ok()
    }

    fn validated(self) -> Result<Self> {
        let file = self;
        for (name, check) in &file.checks {
            file.validate_check(name, check)?;
        }
        for (rule, number) in file.rules.iter().zip(1..) {
            if let Some((flaw, hint)) = rule.flaw() {
                return Err(file.invalid(format!("rule {number} {flaw}"), hint));
            }
        }
        if let Some((model, _)) = file.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(file.invalid(
                format!("a price of {model} is out of range"),
                "Give USD per million tokens, and `above` in each `long_context`.",
            ));
        }
        for key in Period::ALL {
            if !file.budget.of(key).fits_a_session() {
                return Err(file.invalid(
                    format!("budget.{key} has a limit that only missions can have"),
                    "Limit tokens, cost_usd or children.",
                ));
            }
        }
        if let Some((window, _)) = file
            .budget
            .quota
            .iter()
            .find(|(_, percent)| **percent > 100)
        {
            return Err(file.invalid(
                format!("budget.quota.{window} is over 100"),
                "Give a percent of that window.",
            ));
        }
        Ok(file)
    }

    fn validate_check(&self, name: &str, check: &Check) -> Result<()> {
        if check.run.is_empty() {
            return Err(self.invalid(
                format!("checks.{name}.run is empty"),
                "List the program and its arguments.",
            ));
        }
        let is_a_name = |key: &str| {
            key.starts_with(|c: char| !c.is_ascii_digit())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(key) = check.env.keys().find(|key| !is_a_name(key)) {
            return Err(self.invalid(
                format!("checks.{name}.env has {key:?}, which cannot name a variable"),
                "Use letters, digits and `_`.",
            ));
        }
        // Every hook reads the settings, so the patterns are not compiled here. `hcx doctor` and each review do that.
        for (key, lines) in [("protects", &check.protects), ("paths", &check.paths)] {
            if let Some(line) = lines.iter().find(|line| !Patterns::can_match(line)) {
                return Err(self.invalid(
                    format!("checks.{name}.{key} has {line:?}, which matches no file"),
                    "Write it as in a .gitignore file.",
                ));
            }
        }
        Ok(())
    }

    pub fn server(&self, environment: &Environment) -> Result<Option<Server>> {
        let mut entry = self.server.clone().unwrap_or_default();
        entry.ca_file = entry.ca_file.map(|file| environment.home.root.join(file));
        Server::choose(&environment.server, &entry)
    }

    /// The user's file, with what it allows in this project.
    pub fn within(mut self, project: &Project) -> Self {
        let own = self
            .projects
            .get(project.original().as_ref().unwrap_or(project).main_root())
            .cloned()
            .unwrap_or_default();
        for check in &own.exempt {
            self.sandbox
                .exempt
                .get_or_insert_default()
                .push(check.run.clone());
        }
        Self {
            exempt_checks: own.exempt,
            always: own.always,
            ..self
        }
    }

    pub fn limits_sessions(&self) -> bool {
        Period::ALL
            .iter()
            .any(|&period| !self.budget.of(period).is_empty())
            || !self.budget.quota.is_empty()
    }

    pub fn breaks_loops_everywhere(&self) -> bool {
        self.budget.loop_breaker == Some(LoopBreaker::Everywhere)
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
            "budget" if !self.budget.ceiling.is_empty() => true,
            "spawn" | "effort" => !self.roles.is_empty(),
            "writes" => self.checks.values().any(|check| !check.protects.is_empty()),
            _ => self.relies_everywhere_on(policy),
        }
    }

    /// Whether the file relies on a built-in policy in every session. Another file's settings could make that policy
    /// fail or look away, so they must not reach the instance that this file relies on.
    pub fn relies_everywhere_on(&self, policy: &str) -> bool {
        match policy {
            "budget" => self.limits_sessions(),
            "progress" | "hcx-progress" => self.breaks_loops_everywhere(),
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
        let is_a_lone_table = cause.message().contains("map, expected a sequence");
        let fallback = if is_a_lone_table {
            "A list of tables takes two brackets, as in [[rules]]."
        } else if cause.message().contains("duplicate key") {
            "An earlier line sets the same key, or opens the same table. Merge the two."
        } else {
            "Correct that line."
        };
        let is_misplaced = cause.message().contains("unknown field `presets`");
        let hint = is_misplaced
            .then(|| "Move `presets` to the top of the file, above every table.".into())
            .or_else(|| text::suggest_for_serde(cause.message()))
            .unwrap_or_else(|| fallback.into());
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
