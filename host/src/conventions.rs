//! What each host calls things: its tools, folders, variables and models.
//!
//! These are only names, so that settings, briefs and hints can use them without knowing a host's formats.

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
#[allow(dead_code, reason = "only Linux has a use for it")]
pub const SOCKET_FOLDER_PREFIX: &str = "codex-daemon-";

/// Tells hcx's hook and its MCP server which host runs them. Without it, that is Codex. It is no flag for the same reason.
pub const HOST_VARIABLE: &str = "HCX_HOST";

pub struct Conventions {
    pub name: &'static str,
    /// The variable that names its program.
    pub program_variable: &'static str,
    /// Whether a parent waits by ending its turn, and is woken by each child's end. Then nothing wakes one whose child is held.
    pub waits_by_stopping: bool,
    /// Whether a child's brief goes into its prompt, since nothing tells whose child it is until its first tool call.
    pub briefs_in_prompt: bool,
    /// Whether a hook ends a turn by its answer, and not by interrupting the host.
    pub ends_turn_by_answer: bool,
    /// The host's own model for one that a role names.
    pub model_for: fn(&str) -> &str,
    /// What a person types before a skill's name.
    pub skill_sign: char,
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
    name: "Codex",
    program_variable: "HCX_CODEX",
    waits_by_stopping: false,
    briefs_in_prompt: false,
    ends_turn_by_answer: false,
    model_for: |model| model,
    skill_sign: '$',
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

pub const CLAUDE: Conventions = Conventions {
    name: "Claude Code",
    program_variable: "HCX_CLAUDE",
    waits_by_stopping: true,
    briefs_in_prompt: true,
    ends_turn_by_answer: true,
    model_for: claudes_model,
    skill_sign: '/',
    spawn_tool: "Agent",
    wait_tool: "end your turn to wait",
    wake_tool: "SendMessage",
    own_prefix: "mcp__hcx__",
    spawn_keys: ["subagent_type", "model", "effort"],
    project_folders: &[".claude"],
    project_config: ".claude/settings.json",
    home_variable: "CLAUDE_CONFIG_DIR",
    thread_variables: &[
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDECODE",
        "CLAUDE_PROJECT_DIR",
        HOST_VARIABLE,
    ],
};

/// Claude Code spawns by family. Another maker's model stands for the family of its size.
fn claudes_model(model: &str) -> &str {
    let families = [
        ("haiku", "haiku"),
        ("sonnet", "sonnet"),
        ("fable", "fable"),
        ("luna", "haiku"),
        ("mini", "haiku"),
        ("terra", "sonnet"),
    ];
    families
        .into_iter()
        .find(|(sign, _)| model.contains(sign))
        .map_or("opus", |(_, family)| family)
}

pub const ALL: [&Conventions; 2] = [&CODEX, &CLAUDE];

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
        HostId::Claude => &CLAUDE,
    }
}

/// What a parent is told to pass to its host's spawn tool.
pub type SpawnArguments = std::collections::BTreeMap<&'static str, String>;

impl Conventions {
    pub fn spawn_arguments(&self, spawn: Spawn) -> SpawnArguments {
        let own = match self.briefs_in_prompt {
            true => [
                ("prompt", format!("{}: call task_claim.", spawn.name)),
                ("description", spawn.name),
            ],
            false => [("task_name", spawn.name), ("fork_turns", "none".into())],
        };
        self.spawn_keys
            .into_iter()
            .zip([spawn.profile, spawn.model, spawn.effort])
            .chain(own)
            .collect()
    }
}
