//! The arguments of `spawn_agent`, and how they name a task.

use serde_json::{Map, Value, json};

use crate::conventions::CODEX;
use crate::domain::text::clip;
use crate::domain::{Spawn, SpawnRequest, TaskId, task_named_in};

/// No real name, model or effort is longer.
const MAX_ARGUMENT_BYTES: usize = 400;

/// Codex's two generations of multi-agent tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    V1,
    V2,
}

/// A spawn as the model wrote it.
pub struct SpawnCall {
    protocol: Protocol,
    arguments: Map<String, Value>,
}

impl SpawnCall {
    pub fn new(protocol: Protocol, input: &Value) -> Self {
        Self {
            protocol,
            arguments: input.as_object().cloned().unwrap_or_default(),
        }
    }

    fn given(&self, key: &str) -> Option<&str> {
        self.arguments
            .get(key)?
            .as_str()
            .filter(|value| !value.is_empty())
    }

    /// A task id in the text given to the child. Version 2 of Codex's spawn tool encrypts that text, so hcx can read
    /// only version 1's.
    fn task_in_message(&self) -> Option<TaskId> {
        if self.protocol == Protocol::V2 {
            return None;
        }
        let first_item = || self.arguments.get("items")?.get(0)?.get("text")?.as_str();
        task_named_in(self.given("message").or_else(first_item)?)
    }

    pub fn request(&self) -> SpawnRequest {
        let given = |key| self.given(key).map(|value| clip(value, MAX_ARGUMENT_BYTES));
        SpawnRequest {
            fingerprint: None,
            task: self
                .given("task_name")
                .and_then(task_named_in)
                .or_else(|| self.task_in_message()),
            task_argument: if self.protocol == Protocol::V1 {
                "message"
            } else {
                "task_name"
            }
            .into(),
            name: given("task_name"),
            profile: given("agent_type"),
            model: given("model"),
            effort: given("reasoning_effort"),
        }
    }

    /// The arguments with all that `spawn` says filled in. None if they were complete.
    pub fn completed(&self, task: TaskId, spawn: &Spawn) -> Option<Value> {
        let mut arguments = self.arguments.clone();
        let fixed = [&spawn.profile, &spawn.model, &spawn.effort];
        arguments.extend(
            CODEX
                .spawn_keys
                .map(String::from)
                .into_iter()
                .zip(fixed.map(|value| json!(value))),
        );
        if self.protocol == Protocol::V2 {
            arguments.insert("task_name".into(), json!(spawn.name));
            arguments.insert(
                "fork_turns".into(),
                json!(self.given("fork_turns").unwrap_or("none")),
            );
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
                        json!(format!(
                            "{task} {}",
                            self.given("message").unwrap_or_default()
                        )),
                    )
                }
            }
        }
        (arguments != self.arguments).then(|| arguments.into())
    }
}
