//! What hcx puts into Claude Code's settings, and what it reads there.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::program;
use crate::config::{Project, Settings};
use crate::conventions::{CHECKS_VARIABLE, HOST_VARIABLE};
use crate::domain::{Code, Result};
use crate::hosts::install::{SKILLS, profiles};
use crate::os::{files, process};

pub const SHARED: &str = ".claude/settings.json";
pub const LOCAL: &str = ".claude/settings.local.json";
const MANAGED: &str = "/etc/claude-code/managed-settings.json";
/// A hook holds a thread by waiting.
const HOLD_SECONDS: u32 = 604_800;

pub fn is_our_hook(command: &str) -> bool {
    command.contains(&format!("{HOST_VARIABLE}=claude ")) && command.ends_with(" hook")
}

pub fn own_program() -> Result<String> {
    process::own_program()?
        .into_os_string()
        .into_string()
        .map_err(|_| {
            Code::InvalidState.error(
                "This program's path is not UTF-8.",
                "Move it, and run it again.",
            )
        })
}

/// The hooks, with what they need.
pub fn entries(program: &str, fails_closed: bool) -> Value {
    let command = format!(
        // Without `exec`, dash would stand between Claude Code and the hook, which finds its resident by their common parent.
        "{HOST_VARIABLE}=claude exec {} hook",
        shlex::try_quote(program).unwrap_or_default()
    );
    let group = |timeout: u32| json!({ "hooks": [{ "type": "command", "command": command, "timeout": timeout }] });
    let usual = [
        "SessionStart",
        "PreToolUse",
        "PreSkillShellCommand",
        "PostToolUse",
        "PostCompact",
        "SubagentStart",
        "SubagentStop",
        "Stop",
    ]
    .map(|event| (event, 30));
    let events = usual.into_iter().chain([
        ("SessionEnd", 3),
        ("UserPromptSubmit", HOLD_SECONDS),
        ("PostToolBatch", HOLD_SECONDS),
    ]);
    let mut hooks =
        Value::from_iter(events.map(|(event, timeout)| (event, json!([group(timeout)]))));
    hooks["PostToolUse"][0]["matcher"] = "Agent|Workflow".into();
    for holding in ["UserPromptSubmit", "PostToolBatch"] {
        hooks[holding][0]["hooks"][0]["statusMessage"] =
            "hcx: if this lasts, see `hcx inbox` or `hcx release`".into();
    }
    let checks = json!({ "type": "command", "command": format!("{CHECKS_VARIABLE}=checks {command}"), "timeout": 86_400, "statusMessage": "hcx: checking" });
    hooks["Stop"] = json!([group(30), { "hooks": [checks] }]);
    if fails_closed {
        hooks["PreToolUse"][0]["hooks"][0]["onFailure"] = "block".into();
    }
    // Otherwise a child that is held for ten minutes is failed as stalled.
    json!({ "hooks": hooks, "permissions": { "allow": ["mcp__hcx"] }, "env": { "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": (HOLD_SECONDS * 1000).to_string() } })
}

pub fn server(program: &str) -> Value {
    json!({ "command": program, "args": ["mcp"], "env": { HOST_VARIABLE: "claude" }, "alwaysLoad": true })
}

/// Each role's agent by its name, as `--agents` takes them.
pub fn agents(settings: &Settings) -> Map<String, Value> {
    let agent = |text: String| {
        let profile: Value = toml_edit::de::from_str(&in_claudes_words(&text)).unwrap_or_default();
        json!({ "description": profile["description"], "prompt": profile["developer_instructions"] })
    };
    profiles(settings)
        .into_iter()
        .map(|(name, text)| (name, agent(text)))
        .collect()
}

pub fn skills() -> impl Iterator<Item = (&'static str, String)> {
    SKILLS
        .iter()
        .map(|(name, text)| (*name, in_claudes_words(text)))
}

fn in_claudes_words(text: &str) -> String {
    let words = [
        (
            "call `spawn_agent` with its `spawn` and its task id as the `message`. Then `wait_agent`.",
            "call `Agent` with its `spawn`. Then end your turn: each report wakes you.",
        ),
        ("; in code mode, `await tools.mcp__hcx__<name>({...})`", ""),
        ("spawn's message", "spawn's prompt"),
        ("$prism", "/prism"),
        ("$cli-bus", "/cli-bus"),
        ("$project-context", "/project-context"),
    ];
    words
        .into_iter()
        .fold(text.into(), |text: String, (theirs, own)| {
            text.replace(theirs, own)
        })
}

/// A file that cannot be read counts as empty, as it does for Claude Code.
pub fn read(path: &Path) -> Value {
    files::read_if_present(path)
        .ok()
        .flatten()
        .and_then(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
        .unwrap_or_default()
}

pub fn files_of(root: &Path) -> [PathBuf; 4] {
    [
        MANAGED.into(),
        root.join(LOCAL),
        root.join(SHARED),
        program::home().join("settings.json"),
    ]
}

pub fn has_hooks(settings: &Value) -> bool {
    guarding_hook(settings).is_some()
}

pub fn fails_closed(settings: &Value) -> bool {
    guarding_hook(settings).is_some_and(|hook| hook["onFailure"] == "block")
}

fn guarding_hook(settings: &Value) -> Option<&Value> {
    let groups = settings["hooks"]["PreToolUse"]
        .as_array()
        .into_iter()
        .flatten();
    groups
        .flat_map(|group| group["hooks"].as_array().into_iter().flatten())
        .find(|hook| hook["command"].as_str().is_some_and(is_our_hook))
}

pub fn is_trusted(project: &Project) -> bool {
    let state = read(&program::state_file());
    project
        .cwd
        .ancestors()
        .chain([project.main_root()])
        .any(|folder| {
            state["projects"][&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == true
        })
}

pub fn deny_rules(root: &Path) -> Vec<String> {
    files_of(root)
        .iter()
        .flat_map(|file| {
            serde_json::from_value::<Vec<String>>(read(file)["permissions"]["deny"].take())
                .unwrap_or_default()
        })
        .collect()
}

/// The patterns of the `Read` rules that deny. One that is tied to a place is given in full.
pub fn denied(root: &Path) -> Vec<PathBuf> {
    let place = |rule: String| {
        let pattern = rule
            .strip_prefix("Read(")?
            .strip_suffix(')')?
            .trim_end_matches("/**");
        Some(match pattern {
            _ if pattern.starts_with("//") => pattern[1..].into(),
            _ if pattern.starts_with("~/") => std::env::home_dir()?.join(&pattern[2..]),
            _ => pattern
                .strip_prefix("./")
                .or(pattern.strip_prefix('/'))
                .map_or(pattern.into(), |inside| root.join(inside)),
        })
    };
    deny_rules(root).into_iter().filter_map(place).collect()
}
