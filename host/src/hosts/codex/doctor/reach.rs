//! The sessions that an install does not reach, though it works in this folder and this shell.

use std::path::Path;

use crate::domain::{Result, text};
use crate::hosts::codex::app_server::Hook;
use crate::hosts::codex::install::Site;
use crate::hosts::codex::running::RunningCodex;
use crate::hosts::finding::problem;
use crate::os::process;

/// `codex --worktree` starts from the last commit, and loads a project's hooks only if that has a `.codex` folder.
pub fn worktrees(site: &Site, hooks: &[Hook]) -> Result<String> {
    let are_the_users = |hook: &Hook| {
        hook.plugin_id.is_some() || !hook.source_path.starts_with(site.project.main_root())
    };
    if hooks.iter().any(are_the_users) || !site.has_uncommitted_hooks() {
        return Ok("`codex --worktree` has hcx's hooks too.".into());
    }
    problem(
        "`codex --worktree` starts without hcx, since .codex is not committed.",
        "Commit .codex, or run `hcx install --user`.",
    )
}

/// Hooks in the terminal UI get the variables of whichever terminal first started its shared server. None if that is
/// not running.
pub fn shared_server(codex_home: &Path) -> Option<Result<String>> {
    let theirs = process::environment_of(RunningCodex::shared_server(codex_home)?.process.pid)?;
    let mut differing = crate::config::variables();
    differing.retain(|name| {
        name != "CODEX_HOME"
            && !name.to_lowercase().ends_with("_proxy")
            && std::env::var(name).ok().as_ref() != theirs.get(name)
    });
    Some(if differing.is_empty() {
        Ok("Codex's background server has this shell's variables.".into())
    } else {
        let cause = format!(
            "The terminal UI's hooks do not get this shell's {}. Codex's background server keeps those that it started with.",
            text::join(differing)
        );
        problem(
            cause,
            "Run `codex app-server daemon stop`, and start Codex again. Prefer hcx's settings and `hcx scope bind` to variables.",
        )
    })
}
