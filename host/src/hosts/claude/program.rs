//! Finds the `claude` program, its files and its running process.

use std::env;
use std::path::{Path, PathBuf};

use crate::conventions::CLAUDE;
use crate::domain::{Code, ProcessId, Result, ThreadId};
use crate::hosts::Running;
use crate::os::{liveness, process};

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub fn find() -> Result<PathBuf> {
    which::which(variable(CLAUDE.program_variable).unwrap_or("claude".into())).map_err(|_| {
        Code::NotFound.error("The claude program was not found.", "Install it with `npm install -g @anthropic-ai/claude-code`, or set HCX_CLAUDE to its path.")
    })
}

pub fn home() -> PathBuf {
    variable(CLAUDE.home_variable)
        .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".claude"))
}

/// Holds the user's MCP servers, and which projects they trust.
pub fn state_file() -> PathBuf {
    variable(CLAUDE.home_variable)
        .or_else(env::home_dir)
        .unwrap_or_default()
        .join(".claude.json")
}

/// Where the session began. A hook's own `cwd` follows the agent's `cd`, and must not choose whose rules apply.
pub fn project_folder() -> Option<PathBuf> {
    variable("CLAUDE_PROJECT_DIR")
}

pub struct RunningClaude(ProcessId);

impl RunningClaude {
    /// A hook is told its id. The MCP server is its child.
    pub fn find() -> Option<Self> {
        let pid = env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok());
        liveness::identify(pid.unwrap_or_else(process::parent_id)).map(Self)
    }
}

impl Running for RunningClaude {
    fn process(&self) -> &ProcessId {
        &self.0
    }

    fn is_unattended(&self) -> bool {
        env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|it| it.starts_with("sdk"))
    }

    fn interrupt(&self, _: &ThreadId, _: Option<&str>) -> bool {
        false
    }

    fn terminals(&self, _: &Path) -> Option<Vec<ProcessId>> {
        None
    }
}
