//! Claude Code as a worker or under `hcx run`: the arguments of `claude -p`, and the events that it prints.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use super::{doctor, settings};
use crate::config::{Environment, Project, Settings};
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

/// The flags that put a session under hcx, whatever is installed, and into its sandbox.
///
/// Unattended, Claude Code runs a project's own hooks and servers unasked and outside any sandbox. `loads_project` allows that.
fn governing(
    project: &Project,
    hcx: &Settings,
    sandbox: Option<Sandbox>,
    loads_project: bool,
) -> Result<Vec<String>> {
    let (root, own) = (&project.root, settings::own_program()?);
    let is_installed = loads_project
        && settings::files_of(root)[1..3]
            .iter()
            .any(|file| settings::has_hooks(&settings::read(file)));
    // A hook that is given twice in the same words runs once.
    let mut entries = settings::entries(if is_installed { "hcx" } else { &own }, true);
    // Otherwise children that outlast their parent's turn by ten minutes are killed.
    entries["env"]["CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"] = "0".into();
    entries["permissions"]["deny"] = json!(settings::deny_rules(root));
    let confined = |unwritable: &Path| json!({ "enabled": true, "failIfUnavailable": true, "autoAllowBashIfSandboxed": true, "allowUnsandboxedCommands": false, "filesystem": { "denyWrite": [unwritable.to_string_lossy()] } });
    let mut flags = match sandbox {
        Some(Sandbox::ReadOnly) => {
            entries["sandbox"] = confined(root);
            words([
                "--permission-mode=manual",
                "--disallowedTools=Write,Edit,NotebookEdit",
            ])
        }
        Some(Sandbox::WorkspaceWrite) => {
            entries["sandbox"] = confined(&root.join(SETTINGS_FOLDER));
            words(["--permission-mode=acceptEdits"])
        }
        Some(Sandbox::DangerFullAccess) => words(["--permission-mode=bypassPermissions"]),
        None => vec![],
    };
    flags.extend([
        format!("--settings={entries}"),
        format!(
            "--mcp-config={}",
            json!({ "mcpServers": { "hcx": settings::server(&own) } })
        ),
        format!("--agents={}", json!(settings::agents(hcx))),
    ]);
    if !loads_project {
        flags.push("--setting-sources=user".into());
        // That leaves the project's instructions out too.
        let instructions = ["CLAUDE.md", "AGENTS.md"]
            .map(|name| root.join(name))
            .into_iter()
            .find(|file| file.symlink_metadata().is_ok_and(|it| it.is_file()));
        flags.extend(
            instructions.map(|file| format!("--append-system-prompt-file={}", file.display())),
        );
    }
    Ok(flags)
}

/// An agent of another host may have written the project's `.claude` from inside its sandbox, so a confined worker leaves it out.
fn workers_flags(spec: &WorkerSpec) -> Result<Vec<String>> {
    let project = Project::find(&spec.workspace)?;
    let is_confined = matches!(
        spec.sandbox,
        Some(Sandbox::ReadOnly | Sandbox::WorkspaceWrite)
    );
    let hcx = Settings::load(&Environment::home()?, &project)?;
    let mut flags = governing(
        &project,
        &hcx,
        spec.sandbox,
        !is_confined && settings::is_trusted(&project),
    )?;
    let model = spec.model.as_deref().map(|model| {
        if model.starts_with("claude") {
            model
        } else {
            (CLAUDE.model_for)(model)
        }
    });
    flags.extend(model.map(|model| format!("--model={model}")));
    flags.extend(
        spec.effort
            .iter()
            .map(|effort| format!("--effort={effort}")),
    );
    Ok(flags)
}

/// `flags` are those of a run's [`Equipment`]. A worker has none.
pub fn turn_arguments(
    spec: &WorkerSpec,
    flags: &[String],
    resumed: Option<&ThreadId>,
) -> Result<Vec<String>> {
    let mut arguments = words(["-p", "--output-format=stream-json", "--verbose"]);
    arguments.extend(if flags.is_empty() {
        workers_flags(spec)?
    } else {
        flags.into()
    });
    arguments.extend(resumed.map(|thread| format!("--resume={}", thread.local())));
    Ok(arguments)
}

pub fn interactive_arguments(spec: &WorkerSpec, prompt: Option<&str>) -> Result<Vec<OsString>> {
    let prompt = prompt.into_iter().flat_map(|prompt| words(["--", prompt]));
    Ok(workers_flags(spec)?
        .into_iter()
        .chain(prompt)
        .map(Into::into)
        .collect())
}

pub fn equip(place: &Place, hcx: &Settings, persons_flags: &[String]) -> Result<Equipment> {
    let project = &place.project;
    let flags = governing(
        project,
        hcx,
        Some(Sandbox::WorkspaceWrite),
        settings::is_trusted(project),
    )?;
    if !doctor::runs_hooks(&project.cwd, &flags)? {
        return Code::InvalidState.refuse(
            "Claude Code does not run hcx's hooks here, so hcx could enforce nothing.",
            "`hcx doctor` says why.",
        );
    }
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
