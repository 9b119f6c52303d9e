//! Codex as a worker: its arguments, and the events that `codex exec --json` prints.

use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::app_server::AppServer;
use super::transcript::line::Usage;
use super::{permissions, program};
use crate::config::Project;
use crate::domain::{Result, Sandbox, ThreadId, WorkerSpec};
use crate::hosts::host::WorkerEvent as Event;
use crate::os::files::read_if_present;

/// `resume` takes no `--sandbox`, so each is passed as a setting.
fn settings(spec: &WorkerSpec) -> Result<Vec<String>> {
    let mut settings = match spec.sandbox {
        Some(sandbox) => {
            let config = AppServer::start(&spec.workspace)?.config(&spec.workspace)?;
            permissions::settings(sandbox, &config)?
        }
        None => vec![],
    };
    settings.extend(
        spec.model
            .as_ref()
            .map(|model| format!("model={}", json!(model))),
    );
    settings.extend(
        spec.effort
            .as_ref()
            .map(|effort| format!("model_reasoning_effort={}", json!(effort))),
    );
    Ok(settings
        .into_iter()
        .flat_map(|setting| ["-c".into(), setting])
        .collect())
}

/// Asked for a sandbox that writes, a Codex with no `--trust` flag trusts a folder that it has not met, for good,
/// and with it the hooks and servers in there. This setting says that it has met it.
fn withheld_trust(spec: &WorkerSpec) -> Option<String> {
    spec.sandbox
        .filter(|&sandbox| sandbox > Sandbox::ReadOnly)?;
    let project = Project::find(&spec.workspace).ok()?;
    let config = read_if_present(&program::home().ok()?.join("config.toml"))
        .ok()?
        .unwrap_or_default();
    let config: Value = toml_edit::de::from_str(&config).ok()?;
    let is_known =
        |folder: &Path| config["projects"][&*folder.to_string_lossy()]["trust_level"].is_string();
    let is_settled = [&project.cwd, project.main_root()]
        .into_iter()
        .any(is_known)
        || program::output(&project.cwd, &["exec", "--help"])
            .ok()?
            .contains("--trust");
    (!is_settled).then(|| {
        format!(
            "projects={{{}={{trust_level=\"untrusted\"}}}}",
            json!(project.cwd)
        )
    })
}

/// One turn, with its prompt on stdin.
pub fn turn_arguments(
    spec: &WorkerSpec,
    flags: &[String],
    resumed: Option<&ThreadId>,
) -> Result<Vec<String>> {
    let mut arguments = ["exec", "--json", "--skip-git-repo-check"]
        .map(String::from)
        .to_vec();
    arguments.extend_from_slice(flags);
    arguments.extend(settings(spec)?);
    arguments.extend(
        withheld_trust(spec)
            .into_iter()
            .flat_map(|setting| ["-c".into(), setting]),
    );
    arguments.extend(
        resumed
            .into_iter()
            .flat_map(|thread| ["resume".into(), thread.local().into()]),
    );
    arguments.push("-".into());
    Ok(arguments)
}

pub fn interactive_arguments(spec: &WorkerSpec, prompt: Option<&str>) -> Result<Vec<OsString>> {
    let mut arguments = settings(spec)?;
    // A shared background server would not have this process's environment, which holds its name.
    let help = program::output(Path::new("."), &["--help"]).unwrap_or_default();
    arguments.extend(help.contains("--no-daemon").then(|| "--no-daemon".into()));
    arguments.extend(
        prompt
            .into_iter()
            .flat_map(|prompt| ["--".into(), prompt.into()]),
    );
    Ok(arguments.into_iter().map(Into::into).collect())
}

pub fn event(line: &[u8]) -> Option<Event> {
    let Ok(event) = serde_json::from_slice::<Value>(line) else {
        return Some(Event::Did(String::from_utf8_lossy(line).into()));
    };
    let item = &event["item"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Some(match (event["type"].as_str()?, item["type"].as_str()) {
        ("thread.started", _) => Event::Started(event["thread_id"].as_str()?.parse().ok()?),
        ("turn.completed", _) => Event::Completed(
            Usage::deserialize(&event["usage"])
                .unwrap_or_default()
                .into(),
        ),
        ("turn.failed", _) => Event::Failed(text(&event["error"]["message"])),
        ("item.completed", Some("agent_message")) => Event::Said(text(&item["text"])),
        ("item.started", Some("command_execution")) => {
            Event::Doing(format!("$ {}", without_shell(&text(&item["command"]))))
        }
        ("item.started", Some("mcp_tool_call" | "collab_tool_call")) => {
            Event::Doing(text(&item["tool"]))
        }
        ("item.completed", Some("file_change")) => {
            let paths = item["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|change| text(&change["path"]));
            Event::Doing(format!("edit {}", crate::domain::text::some_of(paths)))
        }
        ("item.completed", Some("command_execution")) => {
            Event::Did(text(&item["aggregated_output"]))
        }
        ("item.completed", Some("error")) => Event::Did(text(&item["message"])),
        ("item.completed", Some(kind)) if kind != "reasoning" => Event::Did(item.to_string()),
        _ => return None,
    })
}

/// Codex reports a command as it runs it: `bash -lc 'make test'`.
fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, script]) if flag == "-lc" || flag == "-c" => script.clone(),
        _ => command.into(),
    }
}
