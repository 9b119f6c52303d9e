//! The files that the current task may edit.

use hcx_policy::facts;

pub struct Scope {
    pub task: String,
    prefixes: Vec<String>,
    patterns: Vec<String>,
}

impl Scope {
    /// None if there is no task, or if it may edit anything.
    pub fn of_current_task() -> Option<Self> {
        let task = facts::current_task()?;
        let patterns = facts::write_patterns();
        let is_restricted = !task.writes.is_empty() || !patterns.is_empty();
        is_restricted.then_some(Self {
            task: task.id,
            prefixes: task.writes,
            patterns,
        })
    }

    /// A path outside the task's worktree is absolute, and is never covered.
    pub fn covers(&self, path: &str) -> bool {
        let is_under = |prefix: &String| {
            let rest = path.strip_prefix(prefix);
            prefix == "." || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        !path.starts_with('/')
            && (self.prefixes.iter().any(is_under) || facts::matches_write_patterns(path))
    }

    pub fn describe(&self) -> String {
        [&self.prefixes[..], &self.patterns].concat().join(", ")
    }
}
