//! Plays Codex's part for `hcx demo` and `hcx doctor`: it writes a transcript, and makes the payloads of hook events.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::hook::HookInput;
use crate::conventions::CODEX;
use crate::domain::{Error, Result};
use crate::hosts::host::Payload;
use crate::os::files;

/// One thread. It is its session's root if the two ids are the same.
pub struct StandIn {
    pub session: &'static str,
    pub thread: &'static str,
    pub model: String,
    pub cwd: PathBuf,
    pub transcript: PathBuf,
}

/// What a thread does that fires a hook.
pub enum Act<'a> {
    StartAsChild,
    Prompt(&'a str),
    CallOwnTool {
        tool: &'a str,
        arguments: &'a Value,
    },
    Run(&'a str),
    /// Holds the arguments of `spawn_agent`.
    Spawn(Value),
    AddFile {
        path: &'a str,
        line: &'a str,
    },
    Stop,
}

impl StandIn {
    /// Writes a child's first line, which names its parent thread and the name that it was spawned under.
    pub fn record_origin(&self, parent: &str, name: &str) -> Result<()> {
        let origin = json!({ "parent_thread_id": parent, "agent_path": name });
        self.record(
            "session_meta",
            json!({ "source": { "subagent": { "thread_spawn": origin } } }),
        )
    }

    /// Writes the thread's running total of tokens. `input` includes `cached`.
    pub fn record_total(&self, input: u64, cached: u64, output: u64) -> Result<()> {
        let usage = json!({ "input_tokens": input, "cached_input_tokens": cached, "output_tokens": output });
        self.record(
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": usage } }),
        )
    }

    fn record(&self, kind: &str, payload: Value) -> Result<()> {
        let line = json!({ "type": kind, "payload": payload });
        writeln!(files::open_to_append(&self.transcript)?, "{line}")
            .map_err(|cause| Error::storage(&self.transcript, cause))
    }

    pub fn decoded(payload: &Value) -> Result<Box<dyn Payload>> {
        Ok(Box::new(HookInput::read(payload.to_string().as_bytes())?))
    }

    /// What Codex would send the hook.
    pub fn payload(&self, act: Act) -> Value {
        let call = |name: &str, input: Value| {
            (
                "PreToolUse",
                json!({ "tool_name": name, "tool_input": input }),
            )
        };
        let (event, mut payload) = match act {
            Act::StartAsChild => ("SubagentStart", json!({})),
            Act::Prompt(text) => ("UserPromptSubmit", json!({ "prompt": text })),
            Act::CallOwnTool { tool, arguments } => {
                call(&format!("{}{tool}", CODEX.own_prefix), arguments.clone())
            }
            Act::Run(command) => call("Bash", json!({ "command": command })),
            Act::Spawn(arguments) => call("collaborationspawn_agent", arguments),
            Act::AddFile { path, line } => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch");
                call("apply_patch", json!({ "command": patch }))
            }
            Act::Stop if self.thread == self.session => ("Stop", json!({})),
            Act::Stop => ("SubagentStop", json!({})),
        };
        payload["hook_event_name"] = event.into();
        payload["session_id"] = self.session.into();
        payload["agent_id"] = self.thread.into();
        payload["model"] = self.model.as_str().into();
        payload["cwd"] = self.cwd.to_string_lossy().into();
        payload["transcript_path"] = self.transcript.to_string_lossy().into();
        payload["agent_transcript_path"] = payload["transcript_path"].clone();
        payload
    }
}

/// What a hook printed, read as Codex would read it.
pub struct HookOutput(pub Value);

impl HookOutput {
    /// Why the tool call or the stop was refused, if it was.
    pub fn refusal(&self) -> Option<&str> {
        let specific = &self.0["hookSpecificOutput"];
        if specific["permissionDecision"] == "deny" {
            specific["permissionDecisionReason"].as_str()
        } else if self.0["decision"] == "block" {
            self.0["reason"].as_str()
        } else {
            None
        }
    }

    pub fn context(&self) -> &str {
        self.0["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .unwrap_or_default()
    }

    /// The call's arguments as the hook has rewritten them, or null.
    pub fn rewritten_arguments(&self) -> Value {
        self.0["hookSpecificOutput"]["updatedInput"].clone()
    }
}
