//! `hcx doctor`.

use std::process::ExitCode;

use serde_json::json;

use crate::cli::terminal::output::{
    DIM, GREEN, Output, RED, YELLOW, excerpt, paint, table, with_progress,
};
use crate::config::{Environment, Project};
use crate::domain::{Error, Result};
use crate::hosts::finding::{Health, WORKTREES};
use crate::hosts::setup::Place;
use crate::maintenance::doctor::examine;

#[derive(clap::Args)]
pub struct Doctor {
    /// Check what applies in any project, leaving this one's own files out
    #[arg(long)]
    user: bool,
}

impl Doctor {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let mut site = Place::here(Environment::home()?)?;
        let elsewhere =
            tempfile::tempdir().map_err(|cause| Error::storage(&std::env::temp_dir(), cause))?;
        if self.user {
            site.project = Project::find(elsewhere.path())?;
        }
        let findings = with_progress("Asking the hosts", || examine(&site));
        let is_on = findings
            .iter()
            .all(|finding| finding.status != Health::Fail);
        let rows = findings.iter().flat_map(|finding| {
            let mark = match finding.status {
                Health::Ok => paint(GREEN, "ok"),
                Health::Warn => paint(YELLOW, "warn"),
                Health::Fail => paint(RED, "FAIL"),
            };
            let fix = finding
                .fix
                .iter()
                .map(|fix| format!("\t\t{} {}", paint(DIM, "fix:"), excerpt(fix, 1_000)));
            [format!(
                "{mark}\t{}\t{}",
                finding.name,
                excerpt(&finding.detail, 1_000)
            )]
            .into_iter()
            .chain(fix)
        });
        let misses_worktrees = findings
            .iter()
            .any(|it| it.name == WORKTREES && it.status != Health::Ok);
        let verdict = if is_on && misses_worktrees {
            paint(
                YELLOW,
                "hcx is on in this checkout, but not under `codex --worktree`.",
            )
        } else if is_on {
            paint(GREEN, "hcx is on.")
        } else {
            paint(RED, "hcx is not enforcing here.")
        };
        output.show(&json!({ "ok": is_on, "checks": findings }), || {
            format!("{}\n{verdict}", table("", rows))
        })?;
        Ok(if is_on {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
