//! The arguments of `spawn_agent`, and how they name a task.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::domain::{Duty, Task, TaskId};

/// Codex's two generations of multi-agent tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    V1,
    V2,
}

/// The arguments for `spawn_agent`, less `message`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Spawn {
    pub task_name: String,
    pub agent_type: String,
    pub model: String,
    pub reasoning_effort: String,
    fork_turns: &'static str,
}

impl Spawn {
    pub fn new(task: &Task, duty: Duty, model: String, reasoning_effort: String) -> Self {
        let lower = task.name.to_ascii_lowercase();
        let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name: Vec<_> = [task.id.to_string()].into_iter().chain(words.map(String::from)).collect();
        let earlier = match duty {
            Duty::Work => task.worker_threads,
            Duty::Review => {
                name.push("review".into());
                task.reviewer_threads
            }
        };
        name.extend((earlier > 0).then(|| (earlier + 1).to_string()));
        let agent_type = Self::profile(task.role_for(duty));
        Self { task_name: name.join("_"), agent_type, model, reasoning_effort, fork_turns: "none" }
    }

    pub fn profile(role: &str) -> String {
        format!("hcx_{role}")
    }
}

/// The task whose id opens a name, a V1 message, or the last step of an agent path.
pub fn task_named_in(text: &str) -> Option<TaskId> {
    let text = text.trim_start();
    let text = if text.starts_with('/') { text.rsplit('/').next()? } else { text };
    text.split(|c: char| !c.is_alphanumeric()).next()?.parse().ok()
}

/// A spawn as the model wrote it.
pub struct SpawnCall {
    protocol: Protocol,
    arguments: Map<String, Value>,
}

impl SpawnCall {
    pub fn new(protocol: Protocol, input: &Value) -> Self {
        Self { protocol, arguments: input.as_object().cloned().unwrap_or_default() }
    }

    pub fn given(&self, key: &str) -> Option<&str> {
        self.arguments.get(key)?.as_str().filter(|value| !value.is_empty())
    }

    /// V2 encrypts the message, so only V1's can name a task.
    fn task_in_message(&self) -> Option<TaskId> {
        let first_item = || self.arguments.get("items")?.get(0)?.get("text")?.as_str();
        task_named_in(self.given("message").or_else(first_item).filter(|_| self.protocol == Protocol::V1)?)
    }

    pub fn task(&self) -> Option<TaskId> {
        self.given("task_name").and_then(task_named_in).or_else(|| self.task_in_message())
    }

    pub fn where_the_task_goes(&self) -> &'static str {
        if self.protocol == Protocol::V1 { "message" } else { "task_name" }
    }

    /// The first argument that is not as `spawn` has it: its name, what was given and what was expected.
    pub fn departure<'a>(&'a self, spawn: &'a Spawn) -> Option<(&'static str, &'a str, &'a str)> {
        Self::fixed(spawn).into_iter().find_map(|(key, expected)| {
            self.given(key).filter(|given| given != expected).map(|given| (key, given, expected.as_str()))
        })
    }

    fn fixed(spawn: &Spawn) -> [(&'static str, &String); 3] {
        [
            ("agent_type", &spawn.agent_type),
            ("model", &spawn.model),
            ("reasoning_effort", &spawn.reasoning_effort),
        ]
    }

    /// The arguments with all that `spawn` says filled in. None if they were complete.
    pub fn completed(&self, task: TaskId, spawn: &Spawn) -> Option<Value> {
        let mut arguments = self.arguments.clone();
        arguments.extend(Self::fixed(spawn).map(|(key, value)| (key.into(), json!(value))));
        if self.protocol == Protocol::V2 {
            arguments.insert("task_name".into(), json!(spawn.task_name));
            arguments
                .insert("fork_turns".into(), json!(self.given("fork_turns").unwrap_or(spawn.fork_turns)));
        } else {
            arguments.retain(|key, _| key != "task_name" && key != "fork_turns");
            match arguments.get_mut("items") {
                _ if self.task_in_message() == Some(task) => {}
                Some(Value::Array(items)) => {
                    items.insert(0, json!({ "type": "text", "text": format!("{task} ") }))
                }
                _ => {
                    _ = arguments.insert(
                        "message".into(),
                        json!(format!("{task} {}", self.given("message").unwrap_or_default())),
                    )
                }
            }
        }
        (arguments != self.arguments).then(|| arguments.into())
    }
}
