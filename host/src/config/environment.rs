//! The environment variables that hcx reads.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use etcetera::BaseStrategy;

use super::server::{Secret, ServerEntry};
use super::{Home, RUN_VARIABLE, RunSettings};
use crate::conventions::{self, BUS_NAME_VARIABLE};
use crate::domain::{Code, Error, Result, Scope, Timestamp};

const PREFIXES: [&str; 2] = ["HCX_", "HIERARCHICAL_CODEX_"];
const PREFIXED: [&str; 7] = [
    "HOME",
    "DB",
    "ARTIFACTS",
    "MAX_ARTIFACT_BYTES",
    "DEFAULT_LEASE_SECONDS",
    "MAX_LEASE_SECONDS",
    "EVENT_PAGE_SIZE",
];
const YEAR_SECONDS: u32 = 365 * 86_400;

/// How a team's server, and a worker's model, are reached.
const PROXY_VARIABLES: [&str; 8] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];
/// What opening a terminal for an interactive worker takes.
const DISPLAY_VARIABLES: [&str; 6] = [
    "TERMINAL",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// Every variable that Codex must pass to the MCP server, which gets no others.
pub fn server_variables() -> Vec<String> {
    variables()
        .into_iter()
        .chain(DISPLAY_VARIABLES.map(String::from))
        .chain(crate::os::git::variables())
        .collect()
}

/// The variables on which hcx's processes must agree, to use the same ledger in the same way.
pub fn variables() -> Vec<String> {
    let prefixed = PREFIXES
        .iter()
        .flat_map(|prefix| PREFIXED.map(|name| format!("{prefix}{name}")));
    prefixed
        .chain(
            [
                "HCX_SCOPE",
                "HCX_AGENT",
                "HCX_LOG",
                "HCX_CODEX",
                "HCX_CAPTURE_PROMPTS",
                "HCX_FLUSH_ON_CAPTURE",
                "HCX_URL",
                "HCX_TOKEN",
                "HCX_CA_FILE",
                RUN_VARIABLE,
                BUS_NAME_VARIABLE,
            ]
            .map(String::from),
        )
        .chain([conventions::CODEX.home_variable.into()])
        .chain(["XDG_DATA_HOME".into()])
        .chain(PROXY_VARIABLES.map(String::from))
        .collect()
}

#[derive(Clone, Debug)]
pub struct Environment {
    pub home: Home,
    pub scope: Option<Scope>,
    pub max_artifact_bytes: u64,
    pub default_lease_seconds: u32,
    pub max_lease_seconds: u32,
    pub event_page_size: u32,
    /// `HCX_CAPTURE_PROMPTS`. It can switch capture off, but cannot switch it on against a setting.
    pub capture_prompts: Option<bool>,
    /// `HCX_FLUSH_ON_CAPTURE`, which overrides the setting.
    pub flush_on_capture: Option<bool>,
    pub server: ServerEntry,
    /// Present under `hcx run`.
    pub run: Option<RunSettings>,
    /// The URL of the PostgreSQL database that holds the ledger, in place of the home. See [`Self::with_database`].
    pub database: Option<Secret>,
    /// In place of the clock, for a mission that is played from a script.
    pub now: Option<Timestamp>,
}

impl Environment {
    /// The defaults, around a given home.
    pub fn at(home: Home) -> Self {
        Self {
            home,
            scope: None,
            max_artifact_bytes: 16 << 20,
            default_lease_seconds: 1_800,
            max_lease_seconds: 86_400,
            event_page_size: 50,
            capture_prompts: None,
            flush_on_capture: None,
            server: ServerEntry::default(),
            run: None,
            database: None,
            now: None,
        }
    }

    /// For a server and its administrator's commands. Nothing that Codex runs looks at `HCX_DATABASE_URL`, since
    /// clients reach a database only through a server.
    pub fn with_database(self, given: Option<String>) -> Self {
        Self {
            database: given.or_else(|| text("HCX_DATABASE_URL")).map(Secret),
            ..self
        }
    }

    /// The most bytes in one request. It allows for the largest artifact once it is escaped, with
    /// room to spare.
    pub fn max_request_bytes(&self) -> u64 {
        self.max_artifact_bytes.max(16 << 20) * 3 + (4 << 20)
    }

    /// The home alone, which can be found even when another variable is wrong.
    pub fn home() -> Result<Home> {
        let mut home = Home::at(match path("HOME")? {
            Some(root) => root,
            None => etcetera::choose_base_strategy()
                .map_err(|cause| {
                    Code::StorageError.error(format!("No data folder: {cause}."), "Set HCX_HOME.")
                })?
                .data_dir()
                .join("hcx"),
        });
        home.ledger = path("DB")?.unwrap_or(home.ledger);
        home.artifacts = path("ARTIFACTS")?.unwrap_or(home.artifacts);
        Ok(home)
    }

    pub fn load() -> Result<Self> {
        let defaults = Self::at(Self::home()?);
        let max_lease_seconds = number("MAX_LEASE_SECONDS", 1..=YEAR_SECONDS)?;
        let lease = number(
            "DEFAULT_LEASE_SECONDS",
            1..=max_lease_seconds.unwrap_or(YEAR_SECONDS),
        )?;
        let max_lease_seconds =
            max_lease_seconds.unwrap_or(defaults.max_lease_seconds.max(lease.unwrap_or(0)));
        Ok(Self {
            server: ServerEntry {
                url: text("HCX_URL"),
                token: text("HCX_TOKEN").map(Secret),
                ca_file: text("HCX_CA_FILE").map(PathBuf::from),
                ..ServerEntry::default()
            },
            database: None,
            now: None,
            run: text(RUN_VARIABLE)
                .map(|it| serde_json::from_str(&it))
                .transpose()
                .map_err(|cause| {
                    Code::InvalidArgument.error(
                        format!("{RUN_VARIABLE}: {cause}."),
                        "Unset it. It is for `hcx run` to set.",
                    )
                })?,
            scope: text("HCX_SCOPE").map(|it| Scope::named(&it)).transpose()?,
            capture_prompts: switch("HCX_CAPTURE_PROMPTS")?,
            flush_on_capture: switch("HCX_FLUSH_ON_CAPTURE")?,
            max_artifact_bytes: number("MAX_ARTIFACT_BYTES", 1..=1 << 30)?
                .map_or(defaults.max_artifact_bytes, u64::from),
            default_lease_seconds: lease
                .unwrap_or(defaults.default_lease_seconds.min(max_lease_seconds)),
            max_lease_seconds,
            event_page_size: number("EVENT_PAGE_SIZE", 1..=10_000)?
                .unwrap_or(defaults.event_page_size),
            home: defaults.home,
        })
    }
}

fn text(variable: &str) -> Option<String> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into())
}

fn prefixed(name: &str) -> Option<(String, OsString)> {
    PREFIXES.iter().find_map(|prefix| {
        let variable = format!("{prefix}{name}");
        std::env::var_os(&variable)
            .filter(|value| !value.is_empty())
            .map(|value| (variable, value))
    })
}

fn path(name: &str) -> Result<Option<PathBuf>> {
    let Some((_, value)) = prefixed(name) else {
        return Ok(None);
    };
    std::path::absolute(&value)
        .map(Some)
        .map_err(|cause| Error::storage(value.as_ref(), cause))
}

fn number(name: &str, range: RangeInclusive<u32>) -> Result<Option<u32>> {
    let Some((variable, value)) = prefixed(name) else {
        return Ok(None);
    };
    match value.to_string_lossy().trim().parse() {
        Ok(number) if range.contains(&number) => Ok(Some(number)),
        _ => Code::InvalidArgument.refuse(
            format!("{variable} is {value:?}."),
            format!(
                "Set it to a whole number from {} to {}, or unset it.",
                range.start(),
                range.end()
            ),
        ),
    }
}

fn switch(variable: &str) -> Result<Option<bool>> {
    match std::env::var(variable)
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .as_str()
    {
        "" => Ok(None),
        "true" | "1" | "yes" | "on" => Ok(Some(true)),
        "false" | "0" | "no" | "off" => Ok(Some(false)),
        other => Code::InvalidArgument.refuse(
            format!("{variable} is {other:?}."),
            "Set it to true or false, or unset it.",
        ),
    }
}
