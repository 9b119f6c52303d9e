//! Asks Codex itself what it has loaded and what it trusts. This needs no model and no login.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::catalogue::Catalogue;
use super::{hooks_file, program};
use crate::domain::{Code, Error, Result};
use crate::hosts::shell::anonymous;

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// A process that speaks JSON-RPC, one message to a line.
pub struct Peer {
    name: String,
    child: Child,
    lines: Receiver<String>,
    calls: u64,
}

impl Peer {
    pub fn start(name: &str, command: &mut Command) -> Result<Self> {
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut child = spawned.map_err(|cause| failure(name, cause))?;
        let (sender, lines) = mpsc::channel();
        if let Some(output) = child.stdout.take() {
            std::thread::spawn(move || {
                BufReader::new(output)
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.send(line))
            });
        }
        Ok(Self {
            name: name.into(),
            child,
            lines,
            calls: 0,
        })
    }

    pub fn send(&mut self, message: &Value) -> Result<()> {
        let sent = self
            .child
            .stdin
            .as_mut()
            .map(|input| input.write_all(format!("{message}\n").as_bytes()));
        sent.transpose()
            .map(drop)
            .map_err(|cause| failure(&self.name, cause))
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": self.calls, "method": method, "params": params }),
        )?;
        loop {
            let line = self
                .lines
                .recv_timeout(REPLY_TIMEOUT)
                .map_err(|_| failure(&self.name, format!("no answer to {method}")))?;
            let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["id"] == self.calls && message["method"].is_null() {
                return message
                    .get_mut("result")
                    .map(Value::take)
                    .ok_or_else(|| failure(&self.name, &message["error"]["message"]));
            }
        }
    }
}

impl Drop for Peer {
    /// A peer exits when its input closes. Killing it first would orphan the program behind a launcher script.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        while self.lines.recv_timeout(Duration::from_secs(2)).is_ok() {}
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn failure(name: &str, cause: impl std::fmt::Display) -> Error {
    Code::InvalidState.error(
        format!("`{name}` failed: {cause}."),
        "Run it yourself to see more.",
    )
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    pub key: String,
    /// In camel case.
    pub event_name: String,
    #[serde(default)]
    pub command: String,
    pub matcher: Option<String>,
    pub timeout_sec: u64,
    pub source_path: PathBuf,
    pub plugin_id: Option<String>,
    pub enabled: bool,
    pub current_hash: String,
    pub trust_status: String,
}

impl Hook {
    pub fn is_trusted(&self) -> bool {
        ["trusted", "managed"].contains(&self.trust_status.as_str())
    }
}

pub struct AppServer(Peer);

impl AppServer {
    pub fn start(cwd: &Path) -> Result<Self> {
        Self::with_flags(cwd, &[])
    }

    pub fn with_flags(cwd: &Path, flags: &[String]) -> Result<Self> {
        let mut peer = Peer::start(
            "codex app-server",
            anonymous(program::find()?)
                .arg("app-server")
                .args(flags)
                .current_dir(cwd),
        )?;
        peer.call(
            "initialize",
            json!({ "clientInfo": { "name": "hcx", "version": env!("CARGO_PKG_VERSION") } }),
        )?;
        Ok(Self(peer))
    }

    /// hcx's hooks that apply in `cwd`, and Codex's complaints about any hook file.
    pub fn hooks(&mut self, cwd: &Path) -> Result<(Vec<Hook>, Vec<String>)> {
        let listed = &self.0.call("hooks/list", json!({ "cwds": [cwd] }))?["data"][0];
        let hooks = listed["hooks"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|hook| Hook::deserialize(hook).ok());
        let warnings = Vec::deserialize(&listed["warnings"]).unwrap_or_default();
        Ok((
            hooks
                .filter(|hook| hooks_file::is_ours(&hook.command))
                .collect(),
            warnings,
        ))
    }

    /// The settings in force in `cwd`, with every layer applied.
    pub fn config(&mut self, cwd: &Path) -> Result<Value> {
        Ok(self.0.call("config/read", json!({ "cwd": cwd }))?["config"].take())
    }

    /// Whether an administrator has told Codex to drop the hooks of users, projects and plugins.
    pub fn allows_managed_hooks_only(&mut self) -> Result<bool> {
        let read = self.0.call("configRequirements/read", Value::Null)?;
        Ok(read["requirements"]["allowManagedHooksOnly"] == true)
    }

    /// The names of the skills that are on in `cwd`, without a plugin's prefix.
    pub fn skills(&mut self, cwd: &Path) -> Result<Vec<String>> {
        let listed = self.0.call("skills/list", json!({ "cwds": [cwd] }))?;
        let skills = listed["data"][0]["skills"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["enabled"] != false);
        Ok(skills
            .filter_map(|it| Some(it["name"].as_str()?.trim_start_matches("hcx:").into()))
            .collect())
    }

    pub fn catalogue(&mut self) -> Result<Catalogue> {
        let listed = self
            .0
            .call("model/list", json!({ "includeHidden": true }))?;
        Catalogue::deserialize(&listed["data"]).map_err(|cause| failure(&self.0.name, cause))
    }

    /// This alone needs a login.
    pub fn rate_limits(&mut self) -> Result<Value> {
        self.0.call("account/rateLimits/read", Value::Null)
    }

    pub fn trust(&mut self, hooks: &[Hook]) -> Result<()> {
        let state: Map<_, _> = hooks
            .iter()
            .map(|it| (it.key.clone(), json!({ "trusted_hash": it.current_hash })))
            .collect();
        let edit = json!({ "keyPath": "hooks.state", "value": state, "mergeStrategy": "upsert" });
        self.0
            .call("config/batchWrite", json!({ "edits": [edit] }))
            .map(drop)
    }
}
