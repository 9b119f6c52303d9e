//! What each host calls things: its tools, folders, variables and models.
//!
//! These are only names, so that settings, briefs and hints can use them without knowing a host's formats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{HostId, Spawn};

/// Holds a project's settings, for every host. Codex's sandbox keeps agents from writing there.
pub const SETTINGS_FOLDER: &str = ".codex";
pub const SETTINGS_FILE: &str = ".codex/hcx.toml";
/// Gives an agent's process its name on the bus.
pub const BUS_NAME_VARIABLE: &str = "CODEX_AGENT_ID";

/// With the value `checks`, it marks the hook that runs the checks. It is no flag, because an hcx that did not know the flag would
/// exit with 2, which a host takes for a refusal to stop, again and again.
pub const CHECKS_VARIABLE: &str = "HCX_HOOK";

/// How the folders of Codex's own sockets begin. Its sandbox hides them, and refuses to start if something is mounted there.
pub const SOCKET_FOLDER_PREFIX: &str = "codex-daemon-";

pub struct Conventions {
    pub spawn_tool: &'static str,
    pub wait_tool: &'static str,
    /// Starts another turn in a child that has ended its last.
    pub wake_tool: &'static str,
    /// What the host puts in front of the name of each of hcx's own tools.
    pub own_prefix: &'static str,
    /// The spawn tool's arguments for a role's profile, a model and an effort.
    pub spawn_keys: [&'static str; 3],
    /// The folders of a project that configure the host, and the file there that can widen its sandbox.
    pub project_folders: &'static [&'static str],
    pub project_config: &'static str,
    /// The variable that moves the host's home.
    pub home_variable: &'static str,
    /// The variables by which it tells a shell which thread is running it.
    pub thread_variables: &'static [&'static str],
}

pub const CODEX: Conventions = Conventions {
    spawn_tool: "spawn_agent",
    wait_tool: "wait_agent",
    wake_tool: "followup_task",
    own_prefix: "mcp__hcx__",
    spawn_keys: ["agent_type", "model", "reasoning_effort"],
    project_folders: &[".codex", ".agents"],
    project_config: ".codex/config.toml",
    home_variable: "CODEX_HOME",
    thread_variables: &["CODEX_THREAD_ID", "CODEX_SESSION_ID"],
};

pub const ALL: [&Conventions; 1] = [&CODEX];

/// Each built-in role, with its model, its efforts, and the roles that it may spawn.
pub const DEFAULT_ROLES: [(&str, &str, &str, &str); 4] = [
    ("sol", "gpt-5.6-sol", "high xhigh max", "terra reviewer"),
    ("terra", "gpt-5.6-terra", "xhigh max", "luna reviewer"),
    ("luna", "gpt-5.6-luna", "high xhigh max", ""),
    ("reviewer", "gpt-5.6-luna", "high xhigh max", ""),
];

pub fn of(host: HostId) -> &'static Conventions {
    match host {
        HostId::Codex => &CODEX,
    }
}

/// The arguments for `spawn_agent`, less `message`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SpawnArguments {
    pub task_name: String,
    pub agent_type: String,
    pub model: String,
    pub reasoning_effort: String,
    pub fork_turns: String,
}

impl Conventions {
    /// What a parent is told to pass to the spawn tool.
    pub fn spawn_arguments(&self, spawn: Spawn) -> SpawnArguments {
        SpawnArguments {
            task_name: spawn.name,
            agent_type: spawn.profile,
            model: spawn.model,
            reasoning_effort: spawn.effort,
            fork_turns: "none".into(),
        }
    }
}
