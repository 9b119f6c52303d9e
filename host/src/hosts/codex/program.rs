//! Finds and starts the `codex` program.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::domain::{Code, Result};
use crate::hosts::setup::HttpServer;
use crate::hosts::shell::anonymous;
use crate::os::process;

/// `HCX_CODEX`, else the one on the path, else the Codex that started this process.
pub fn find() -> Result<PathBuf> {
    let found = match std::env::var_os("HCX_CODEX").filter(|named| !named.is_empty()) {
        Some(named) => which::which(named).ok(),
        None => which::which("codex").ok().or_else(parent),
    };
    found.ok_or_else(|| {
        let hint = "Install it with `npm install -g @openai/codex`, or set HCX_CODEX to its path.";
        Code::NotFound.error("The codex program was not found.", hint)
    })
}

/// The program of this process's parent, if that is Codex.
fn parent() -> Option<PathBuf> {
    let program = process::program_of(process::parent_id())?;
    (program.file_name()? == "codex").then_some(program)
}

pub fn home() -> Result<PathBuf> {
    Ok(homes()?.remove(0))
}

/// Never empty. Other usage tools take several in `CODEX_HOME`, with commas between them.
pub fn homes() -> Result<Vec<PathBuf>> {
    let named = std::env::var_os("CODEX_HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from);
    let whole = named
        .or_else(|| Some(std::env::home_dir()?.join(".codex")))
        .unwrap_or_default();
    let listed = whole
        .to_str()
        .filter(|_| !whole.exists())
        .map_or(vec![whole.clone()], |list| {
            list.split(',').map(|it| it.trim().into()).collect()
        });
    let homes = Vec::from_iter(
        listed
            .iter()
            .filter_map(|home| std::path::absolute(home).ok()),
    );
    if homes.is_empty() {
        return Code::NotFound.refuse("Codex's home was not found.", "Set CODEX_HOME.");
    }
    Ok(homes)
}

/// Runs a short Codex command, and returns what it printed.
pub fn output(cwd: &Path, arguments: &[&str]) -> Result<String> {
    let failed = |cause: &str| {
        Code::InvalidState.error(
            format!("`codex {}` failed: {}", arguments.join(" "), cause.trim()),
            "Run it yourself to see more.",
        )
    };
    let output = anonymous(find()?)
        .args(arguments)
        .current_dir(cwd)
        .output()
        .map_err(|cause| failed(&cause.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr))),
    }
}

/// Runs `argv` in the workspace sandbox, which cannot read what `denials` names.
pub fn sandboxed(
    codex: &Path,
    denials: serde_json::Value,
    has_network: bool,
    argv: &[String],
) -> Command {
    let profile = serde_json::json!({ "extends": ":workspace", "filesystem": denials, "network": { "enabled": has_network } });
    let profile = serde::Serialize::serialize(&profile, toml_edit::ser::ValueSerializer::new())
        .map(|it| it.to_string());
    let mut command = anonymous(codex);
    command.args([
        "sandbox",
        "-c",
        &format!("permissions.hcx-check={}", profile.unwrap_or_default()),
        "-P",
        "hcx-check",
        "--",
    ]);
    command.args(argv);
    command
}

/// An MCP server, as Codex's settings describe it.
#[derive(serde::Deserialize)]
#[serde(untagged)]
pub enum Server {
    Stdio(StdioServer),
    Http(HttpServer),
}

#[derive(serde::Deserialize)]
pub struct StdioServer {
    pub command: String,
    pub args: Vec<String>,
    env: Option<std::collections::BTreeMap<String, String>>,
    env_vars: Vec<serde_json::Value>,
}

impl Server {
    /// hcx's, if it is on in `cwd`.
    pub fn of_hcx(cwd: &Path) -> Result<Self> {
        let listed = output(cwd, &["mcp", "get", "hcx", "--json"]).ok();
        let listed = listed.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        let enabled = listed.filter(|server| server["enabled"] == true);
        let server =
            enabled.and_then(|server| serde::Deserialize::deserialize(&server["transport"]).ok());
        server.ok_or_else(|| {
            Code::NotFound.error(
                "Codex has no MCP server named hcx here.",
                "Install hcx, and trust the project.",
            )
        })
    }
}

impl StdioServer {
    /// Its program, in the narrow environment that Codex gives it.
    pub fn program(&self, cwd: &Path) -> Command {
        let passed = self
            .env_vars
            .iter()
            .filter_map(|it| it.as_str().or(it["name"].as_str()))
            .chain(["HOME", "PATH"]);
        let mut command = Command::new(&self.command);
        command
            .env_clear()
            .envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.env.iter().flatten()).current_dir(cwd);
        command
    }
}
