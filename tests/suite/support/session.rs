//! Plays Codex's part towards `hcx hook` and `hcx mcp`, for the cases that real Codex cannot be made to produce.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;

use super::{Mcp, Ran, Value, World, json, merged, spec};

pub struct Thread<'a> {
    world: &'a World,
    pub id: String,
    session: String,
    parent: Option<String>,
    pub model: String,
    /// What SubagentStart told it.
    pub brief: String,
    calls: Cell<u32>,
    turns: Cell<u32>,
    tokens: Cell<u64>,
}

impl<'a> Thread<'a> {
    pub fn root(world: &'a World, id: &str) -> Self {
        let (id, session, model) = (id.into(), id.into(), "gpt-5.6-sol".into());
        let root = Self {
            world,
            id,
            session,
            parent: None,
            model,
            brief: String::new(),
            calls: 0.into(),
            turns: 0.into(),
            tokens: 0.into(),
        };
        root.record("session_meta", json!({ "source": "exec" }));
        root
    }

    /// A root that directs m1, with one Terra task per entry.
    pub fn director(world: &'a World, mission: Value, tasks: &[(&str, Value)]) -> Self {
        let root = Self::root(world, "root");
        assert_eq!(
            root.ok(
                "mission_create",
                merged(json!({ "objective": "A mission" }), mission)
            )["hooks"],
            true
        );
        let tasks: Vec<_> = tasks
            .iter()
            .map(|(name, extra)| spec(name, "terra", extra.clone()))
            .collect();
        if !tasks.is_empty() {
            root.ok("task_allocate", json!({ "tasks": tasks }));
        }
        root
    }

    /// Spawns the task's next agent as Codex would.
    #[track_caller]
    pub fn spawn(&self, task: &str) -> Self {
        let answer = self.tool(
            "collaborationspawn_agent",
            json!({ "task_name": task, "message": "opaque" }),
        );
        assert_eq!(answer["permissionDecision"], "allow", "{answer}");
        self.start_child(
            answer["updatedInput"]["task_name"].as_str().unwrap(),
            answer["updatedInput"]["model"].as_str().unwrap(),
        )
    }

    pub fn start_child(&self, name: &str, model: &str) -> Self {
        let (id, session, parent) = (name.into(), self.session.clone(), Some(self.id.clone()));
        let mut child = Self {
            id,
            session,
            parent,
            model: model.into(),
            brief: String::new(),
            calls: 0.into(),
            turns: 0.into(),
            tokens: 0.into(),
            ..*self
        };
        let origin = json!({ "parent_thread_id": self.id, "agent_path": format!("/root/{name}") });
        child.record(
            "session_meta",
            json!({ "source": { "subagent": { "thread_spawn": origin } } }),
        );
        child.brief = child.context("SubagentStart", json!({}));
        child
    }

    pub fn transcript(&self) -> PathBuf {
        self.world.user.join(format!("{}.jsonl", self.id))
    }

    pub fn record(&self, kind: &str, payload: Value) {
        let mut file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.transcript())
            .unwrap();
        writeln!(file, "{}", json!({ "timestamp": jiff::Timestamp::now().to_string(), "type": kind, "payload": payload })).unwrap();
    }

    pub fn spend(&self, tokens: u64) {
        self.tokens.set(self.tokens.get() + tokens);
        self.record("event_msg", json!({ "type": "token_count", "info": { "total_token_usage": { "input_tokens": self.tokens.get() } } }));
    }

    pub fn payload(&self, event: &str, fields: Value) -> Value {
        let common = json!({
            "hook_event_name": event, "session_id": self.session, "agent_id": self.parent.as_ref().map(|_| &self.id),
            "cwd": self.world.project, "model": self.model, "turn_id": self.turn_id(), "transcript_path": self.transcript(),
            "agent_transcript_path": self.transcript(),
        });
        merged(common, fields)
    }

    /// Null for no opinion.
    #[track_caller]
    pub fn hook(&self, event: &str, fields: Value) -> Value {
        let stdout = Ran::of(
            &mut self.world.hcx_command(&["hook"]),
            self.payload(event, fields).to_string().as_bytes(),
        )
        .ok();
        if stdout.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&stdout).unwrap()
        }
    }

    #[track_caller]
    pub fn context(&self, event: &str, fields: Value) -> String {
        let context = self.hook(event, fields)["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        assert!(context.len() < 8_000, "{} bytes of context", context.len());
        context
    }

    fn turn_id(&self) -> String {
        match self.turns.get() {
            0 => "turn".into(),
            number => format!("turn-{number}"),
        }
    }

    /// Starts a new turn, and returns what its prompt brings with it.
    #[track_caller]
    pub fn begin_turn(&self, prompt: &str) -> String {
        self.turns.set(self.turns.get() + 1);
        self.prompt(prompt)
    }

    /// Runs a script as a shell call, with its hook and its lines in the transcript.
    #[track_caller]
    pub fn run(&self, script: &str) {
        self.run_around(script, || _ = self.world.sh(script));
    }

    /// The same, with `work` in place of running the script.
    #[track_caller]
    pub fn run_around(&self, script: &str, work: impl FnOnce()) {
        let call_id = format!("call-{}", self.calls.get());
        self.record("response_item", json!({ "type": "function_call", "call_id": call_id, "name": "exec_command", "arguments": script }));
        assert_eq!(
            self.tool("Bash", json!({ "command": script }))["permissionDecision"],
            Value::Null
        );
        work();
        self.record(
            "response_item",
            json!({ "type": "function_call_output", "call_id": call_id, "output": call_id }),
        );
    }

    /// Runs both hooks for the end of a turn, and returns the answer of the one that checks.
    #[track_caller]
    pub fn end_turn(&self) -> Value {
        assert_eq!(self.stop(false), None);
        let payload = self
            .payload("Stop", json!({ "stop_hook_active": false }))
            .to_string();
        serde_json::from_str(
            &Ran::of(
                self.world.hcx_command(&["hook"]).env("HCX_HOOK", "checks"),
                payload.as_bytes(),
            )
            .ok(),
        )
        .unwrap_or_default()
    }

    /// A whole turn of one shell call.
    #[track_caller]
    pub fn turn(&self, script: &str) -> Value {
        self.begin_turn(script);
        self.run(script);
        self.end_turn()
    }

    /// What a person's prompt brings with it.
    #[track_caller]
    pub fn prompt(&self, text: &str) -> String {
        self.context("UserPromptSubmit", json!({ "prompt": text }))
    }

    #[track_caller]
    pub fn tool(&self, name: &str, input: Value) -> Value {
        let call = format!("call-{}", self.calls.replace(self.calls.get() + 1));
        self.hook(
            "PreToolUse",
            json!({ "tool_name": name, "tool_input": input, "tool_use_id": call }),
        )["hookSpecificOutput"]
            .clone()
    }

    /// Makes shell calls, and returns how many passed and all that the person was told meanwhile.
    #[track_caller]
    pub fn try_shell(&self, times: usize) -> (usize, Vec<String>) {
        let (mut passed, mut told) = (0, Vec::new());
        for _ in 0..times {
            let call = format!("call-{}", self.calls.replace(self.calls.get() + 1));
            let fields = json!({ "tool_name": "Bash", "tool_input": { "command": "ls" }, "tool_use_id": call });
            let answer = self.hook("PreToolUse", fields);
            passed += usize::from(answer["hookSpecificOutput"]["permissionDecision"] != "deny");
            told.extend(answer["systemMessage"].as_str().map(String::from));
        }
        (passed, told)
    }

    /// A tool call whose arguments are given as JSON text, which need not be readable.
    #[track_caller]
    pub fn tool_with_text(&self, name: &str, input: &str) -> Value {
        let payload = self
            .payload(
                "PreToolUse",
                json!({ "tool_name": name, "tool_input": "INPUT" }),
            )
            .to_string();
        let stdout = Ran::of(
            &mut self.world.hcx_command(&["hook"]),
            payload.replace(r#""INPUT""#, input).as_bytes(),
        )
        .ok();
        serde_json::from_str::<Value>(&stdout).unwrap_or_default()["hookSpecificOutput"].take()
    }

    #[track_caller]
    pub fn shell(&self) -> Value {
        self.tool("Bash", json!({ "command": "ls" }))
    }

    /// The reason, if the stop is refused.
    #[track_caller]
    pub fn stop(&self, again: bool) -> Option<String> {
        let event = if self.parent.is_some() {
            "SubagentStop"
        } else {
            "Stop"
        };
        self.hook(event, json!({ "stop_hook_active": again }))["reason"]
            .as_str()
            .map(String::from)
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = self.tool(&format!("mcp__hcx__{tool}"), arguments.clone());
        assert_ne!(answer["permissionDecision"], "deny", "{answer}");
        self.call_unhooked(tool, arguments)
    }

    pub fn call_unhooked(&self, tool: &str, arguments: Value) -> Value {
        let turn = json!({ "session_id": self.session, "parent_thread_id": self.parent, "turn_id": self.turn_id(), "model": self.model });
        Mcp::connect(self.world, &[]).call(
            tool,
            arguments,
            json!({ "threadId": self.id, "x-codex-turn-metadata": turn }),
        )
    }

    #[track_caller]
    pub fn ok(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.call(tool, arguments);
        assert!(reply.get("error").is_none(), "{tool}: {reply}");
        reply
    }
}

/// Asserts that a PreToolUse answer is a denial whose reason holds each piece.
#[macro_export]
macro_rules! assert_denied {
    ($answer:expr, $($piece:expr),+ $(,)?) => {{
        let answer = &$answer;
        assert_eq!(answer["permissionDecision"], "deny", "{answer}");
        $crate::assert_has!(answer["permissionDecisionReason"].as_str().unwrap(), $($piece),+);
        $crate::assert_has!(answer["additionalContext"].as_str().unwrap(), $($piece),+);
    }};
}
