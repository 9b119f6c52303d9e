//! What a parent must pass to spawn an agent for a task, and how that agent's name leads back to the task.

use serde::{Deserialize, Serialize};

use crate::domain::{Duty, Task, TaskId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub name: String,
    /// The host's definition of the agent's role.
    pub profile: String,
    pub model: String,
    pub effort: String,
}

impl Spawn {
    pub fn new(task: &Task, duty: Duty, model: String, effort: String) -> Self {
        let earlier = match duty {
            Duty::Work => task.worker_threads,
            Duty::Review => task.reviewer_threads,
        };
        let mut name = Self::first_name(task, duty);
        if earlier > 0 {
            name += &format!("_{}", earlier + 1);
        }
        Self {
            name,
            profile: Self::profile(task.role_for(duty)),
            model,
            effort,
        }
    }

    /// The name of the task's first agent for this duty, such as `t3_parser`.
    pub fn first_name(task: &Task, duty: Duty) -> String {
        let id = task.id.to_string();
        let lower = task.name.to_ascii_lowercase();
        let words = lower
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let suffix = (duty == Duty::Review).then_some("review");
        [id.as_str()]
            .into_iter()
            .chain(words)
            .chain(suffix)
            .collect::<Vec<_>>()
            .join("_")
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
        .to_ascii_lowercase()
        .parse()
        .ok()
}
