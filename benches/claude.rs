//! Plays Claude Code's part, for a leaf like the one that is timed for Codex.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;

use crate::support::*;

pub struct ClaudeThread<'a> {
    world: &'a World,
    /// None for the root.
    id: Option<&'static str>,
    calls: Cell<u32>,
}

impl<'a> ClaudeThread<'a> {
    /// As `latency::leaf`. The world's hooks must be told that they run under Claude Code.
    pub fn leaf(world: &'a World) -> Self {
        let task = |name, role, tokens: u64| {
            spec(
                name,
                role,
                json!({ "budget": { "tokens": tokens }, "writes": ["src"] }),
            )
        };
        let root = Self {
            world,
            id: None,
            calls: 0.into(),
        };
        root.ok(
            "mission_create",
            json!({ "objective": "A mission", "budget": { "tokens": 900_000_000 } }),
        );
        root.ok("task_allocate", json!({ "tasks": [spec("done", "terra", json!({})), task("api", "terra", 500_000_000)] }));
        root.spawn("t1")
            .ok("result_submit_candidate", result("t1", &[]));
        root.ok("result_verify", approval("t1"));
        let terra = root.spawn("t2");
        terra.ok(
            "task_allocate",
            json!({ "tasks": [task("leaf", "luna", 100_000_000)] }),
        );
        terra.spawn("t3")
    }

    fn transcript(&self) -> PathBuf {
        self.world
            .user
            .join(self.id.map_or("root.jsonl".into(), |id| {
                format!("root/subagents/agent-{id}.jsonl")
            }))
    }

    fn next_call(&self) -> String {
        format!(
            "{}-{}",
            self.id.unwrap_or("root"),
            self.calls.replace(self.calls.get() + 1)
        )
    }

    pub fn payload(&self, tool: &str, input: &Value, call: &str) -> String {
        let user = &self.world.user;
        json!({
            "hook_event_name": "PreToolUse", "session_id": "root", "agent_id": self.id, "prompt_id": "turn", "cwd": self.world.project,
            "transcript_path": user.join("root.jsonl"), "tool_name": tool, "tool_input": input, "tool_use_id": call,
        })
        .to_string()
    }

    fn hook(&self, tool: &str, input: &Value, call: &str) -> String {
        Ran::of(
            &mut self.world.hcx_command(&["hook"]),
            self.payload(tool, input, call).as_bytes(),
        )
        .ok()
    }

    fn ok(&self, tool: &str, arguments: Value) {
        let call = self.next_call();
        self.hook(&format!("mcp__hcx__{tool}"), &arguments, &call);
        let reply = Mcp::connect(self.world, &[]).call(
            tool,
            arguments,
            json!({ "claudecode/toolUseId": call }),
        );
        assert!(reply.get("error").is_none(), "{tool}: {reply}");
    }

    fn spawn(&self, task: &'static str) -> Self {
        let answer: Value = serde_json::from_str(&self.hook(
            "Agent",
            &json!({ "description": task }),
            &self.next_call(),
        ))
        .unwrap();
        let child = Self {
            world: self.world,
            id: Some(task),
            calls: 0.into(),
        };
        let meta = json!({ "description": answer["hookSpecificOutput"]["updatedInput"]["description"], "parentAgentId": self.id });
        self.world.write(
            child.transcript().with_extension("meta.json"),
            meta.to_string(),
        );
        self.world.write(child.transcript(), "");
        child
    }

    pub fn spend(&self, tokens: u64) {
        let message = json!({ "id": self.next_call(), "model": "claude-haiku-5-5", "content": [], "usage": { "input_tokens": tokens } });
        let line = json!({ "parentUuid": "earlier", "type": "assistant", "timestamp": jiff::Timestamp::now().to_string(), "message": message });
        let mut file = std::fs::File::options()
            .append(true)
            .open(self.transcript())
            .unwrap();
        writeln!(file, "{line}").unwrap();
    }
}
