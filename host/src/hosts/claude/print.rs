//! Claude Code as a worker or under `hcx run`: the arguments of `claude -p`, and the events that it prints.

use std::ffi::OsString;

use serde_json::{Value, json};

use super::{doctor, settings};
use crate::config::Settings;
use crate::conventions::{CLAUDE, SETTINGS_FOLDER};
use crate::domain::{Code, Result, Sandbox, ThreadId, Tokens, WorkerSpec};
use crate::hosts::setup::Place;
use crate::hosts::{Equipment, WorkerEvent as Event};

/// Each is refused with anything that follows it in the same word.
const ESCAPING_FLAGS: [&str; 15] = [
    "--dangerously-",
    "--allow-dangerously-",
    "--permission-mode",
    "--bare",
    "--safe-mode",
    "--setting",
    "--no-session-persistence",
    "--cloud",
    "--bg",
    "--background",
    "--worktree",
    "-w",
    "--teleport",
    "--fork-session",
    "--output-format",
];

pub fn escaping_flag(flags: &[String]) -> Option<&str> {
    flags
        .iter()
        .map(String::as_str)
        .find(|flag| ESCAPING_FLAGS.iter().any(|it| flag.starts_with(it)))
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

/// Commands run unasked, but only in the sandbox. The wait is for children that outlast their parent's turn.
fn unattended(root: &std::path::Path) -> Value {
    let sandbox = json!({ "enabled": true, "failIfUnavailable": true, "autoAllowBashIfSandboxed": true, "allowUnsandboxedCommands": false, "filesystem": { "denyWrite": [root.join(SETTINGS_FOLDER).to_string_lossy()] } });
    json!({ "sandbox": sandbox, "env": { "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0" } })
}

/// `--settings` can be given only once, so `flags` may have those of the sandbox already.
fn choices(spec: &WorkerSpec, flags: &[String]) -> Vec<String> {
    let mut arguments = flags.to_vec();
    arguments.extend(match spec.sandbox {
        Some(Sandbox::ReadOnly) => words(["--permission-mode", "plan"]),
        Some(Sandbox::WorkspaceWrite) if flags.iter().any(|flag| flag == "--settings") => {
            words(["--permission-mode", "acceptEdits"])
        }
        Some(Sandbox::WorkspaceWrite) => words([
            "--permission-mode",
            "acceptEdits",
            "--settings",
            &unattended(&spec.workspace).to_string(),
        ]),
        Some(Sandbox::DangerFullAccess) => words(["--permission-mode", "bypassPermissions"]),
        None => vec![],
    });
    let model = spec.model.as_deref().map(|model| {
        if model.starts_with("claude") {
            model
        } else {
            (CLAUDE.model_for)(model)
        }
    });
    arguments.extend(model.map(|model| format!("--model={model}")));
    arguments.extend(
        spec.effort
            .iter()
            .map(|effort| format!("--effort={effort}")),
    );
    arguments
}

pub fn turn_arguments(
    spec: &WorkerSpec,
    flags: &[String],
    resumed: Option<&ThreadId>,
) -> Vec<String> {
    let own = words([
        "-p",
        "--output-format",
        "stream-json",
        "--verbose",
        "--allowedTools=mcp__hcx",
    ]);
    [
        own,
        choices(spec, flags),
        Vec::from_iter(resumed.map(|thread| format!("--resume={}", thread.local()))),
    ]
    .concat()
}

pub fn interactive_arguments(spec: &WorkerSpec, prompt: Option<&str>) -> Vec<OsString> {
    choices(spec, &[])
        .into_iter()
        .chain(prompt.into_iter().flat_map(|prompt| words(["--", prompt])))
        .map(Into::into)
        .collect()
}

pub fn equip(place: &Place, hcx: &Settings, persons_flags: &[String]) -> Result<Equipment> {
    let (project, own) = (&place.project, settings::own_program()?);
    // Unattended, Claude Code would run the hooks of a project that nobody has trusted.
    let is_trusted = settings::is_trusted(project);
    let is_installed = is_trusted
        && settings::files_of(&project.root)[1..3]
            .iter()
            .any(|file| settings::has_hooks(&settings::read(file)));
    // A hook that is given twice in the same words runs once.
    let mut entries = settings::entries(if is_installed { "hcx" } else { &own }, true);
    let mut confined = unattended(&project.root);
    entries["sandbox"] = confined["sandbox"].take();
    entries["env"]["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"] =
        confined["env"]["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"].take();
    entries["permissions"]["deny"] = json!(settings::deny_rules(&project.root));
    let mut flags = words(["--settings", &entries.to_string()]);
    if !is_trusted {
        flags.push("--setting-sources=user".into());
    }
    if !doctor::runs_hooks(&project.cwd, &flags)? {
        return Code::InvalidState.refuse(
            "Claude Code does not run hcx's hooks here, so hcx could enforce nothing.",
            "`hcx doctor` says why.",
        );
    }
    flags.extend([
        format!(
            "--mcp-config={}",
            json!({ "mcpServers": { "hcx": settings::server(&own) } })
        ),
        format!("--agents={}", json!(settings::agents(hcx))),
    ]);
    Ok(Equipment {
        flags: [persons_flags, &flags].concat(),
        skills: settings::skills().collect(),
    })
}

pub fn event(line: &[u8]) -> Option<Event> {
    let Ok(event) = serde_json::from_slice::<Value>(line) else {
        return Some(Event::Did(String::from_utf8_lossy(line).into()));
    };
    let (block, text) = (&event["message"]["content"][0], |value: &Value| {
        value.as_str().unwrap_or_default().to_owned()
    });
    Some(match (event["type"].as_str()?, block["type"].as_str()) {
        ("system", _) if event["subtype"] == "init" => {
            Event::Started(event["session_id"].as_str()?.parse().ok()?)
        }
        ("assistant", Some("text")) if event["parent_tool_use_id"].is_null() => {
            Event::Said(text(&block["text"]))
        }
        ("assistant", Some("tool_use")) => Event::Doing(match block["input"]["command"].as_str() {
            Some(command) => format!("$ {command}"),
            None => format!(
                "{} {}",
                text(&block["name"]),
                text(&block["input"]["file_path"])
            ),
        }),
        ("user", Some("tool_result")) => Event::Did(text(&block["content"])),
        ("result", _) if event["is_error"] == true => Event::Failed(
            event["result"]
                .as_str()
                .map_or_else(|| event["errors"].to_string(), String::from),
        ),
        ("result", _) => {
            let models = || {
                event["modelUsage"]
                    .as_object()
                    .into_iter()
                    .flat_map(|models| models.values())
            };
            let sum = |key: &str| {
                models()
                    .filter_map(|usage| usage[key].as_u64())
                    .fold(0, u64::saturating_add)
            };
            let cache_write = sum("cacheCreationInputTokens");
            Event::Completed(Tokens {
                input: sum("inputTokens").saturating_add(cache_write),
                cached_input: sum("cacheReadInputTokens"),
                output: sum("outputTokens"),
                cache_write,
                cache_write_1h: 0,
            })
        }
        _ => return None,
    })
}
