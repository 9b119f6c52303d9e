//! What a parent must pass to spawn an agent for a task, and how that agent's name leads back to the task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duty, Task, TaskId};

/// The arguments for `spawn_agent`, less `message`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Spawn {
    pub task_name: String,
    pub agent_type: String,
    pub model: String,
    pub reasoning_effort: String,
    pub fork_turns: String,
}

impl Spawn {
    pub fn new(task: &Task, duty: Duty, model: String, reasoning_effort: String) -> Self {
        let lower = task.name.to_ascii_lowercase();
        let words = lower
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let mut name: Vec<_> = [task.id.to_string()]
            .into_iter()
            .chain(words.map(String::from))
            .collect();
        let earlier = match duty {
            Duty::Work => task.worker_threads,
            Duty::Review => {
                name.push("review".into());
                task.reviewer_threads
            }
        };
        name.extend((earlier > 0).then(|| (earlier + 1).to_string()));
        let agent_type = Self::profile(task.role_for(duty));
        Self {
            task_name: name.join("_"),
            agent_type,
            model,
            reasoning_effort,
            fork_turns: "none".into(),
        }
    }

    pub fn profile(role: &str) -> String {
        format!("hcx_{role}")
    }
}

/// The task whose id opens a name, a V1 message, or the last step of an agent path.
pub fn task_named_in(text: &str) -> Option<TaskId> {
    let text = text.trim_start();
    let text = if text.starts_with('/') {
        text.rsplit('/').next()?
    } else {
        text
    };
    text.split(|c: char| !c.is_alphanumeric())
        .next()?
        .parse()
        .ok()
}
