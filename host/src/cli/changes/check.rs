//! `hcx check`: runs the checks as a mission would.

use std::process::ExitCode;

use serde_json::json;

use crate::cli::terminal::output::{GREEN, Output, RED, indented, paint, with_progress};
use crate::cli::terminal::shell::{Identity, client};
use crate::client::queries::checks;
use crate::domain::text::printable;
use crate::domain::{CheckRun, Code, Digest, Result};
use crate::features::evidence::run_checks;
use crate::os::random;
use crate::protocol::queries::{Fingerprint, RunChecks};

#[derive(clap::Args)]
pub struct Check {
    /// The check to run [default: every check that is not optional]
    name: Option<String>,
}

impl Check {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let client = client()?;
        let (list, _) = client.ask(
            Identity::default().caller()?,
            &run_checks::List { name: self.name },
        )?;
        if list.checks.is_empty() {
            return Code::NotFound.refuse(
                "No check is required here.",
                "Name an optional one, or add one to .codex/hcx.toml: a line `[checks.test]`, and \
                 under it the command, as in `run = [\"make\", \"test\"]`.",
            );
        }
        let query = RunChecks {
            run: Digest::of(random::word()?),
            files: Fingerprint {
                workplace: client.machine.workplace(),
                paths: vec![],
                again: false,
            },
            checks: list.checks,
            wait_seconds: u8::MAX,
            series: None,
        };
        let ran = with_progress("Running the checks", || {
            loop {
                match checks::run_keeping_nothing(&query, &client.machine) {
                    Err(error) if error.code == Code::CheckRunning => {}
                    outcome => break outcome,
                }
            }
        })?;
        let has_passed = ran.iter().all(|(run, _)| run.passed);
        let rows = ran.iter().map(|(run, printed)| json!({ "name": run.name, "passed": run.passed, "exit_code": run.exit_code, "seconds": run.seconds, "output": String::from_utf8_lossy(printed) }));
        output.show(
            &json!({ "passed": has_passed, "checks": rows.collect::<Vec<_>>(), "warnings": checks::notices(&query, &client.machine) }),
            || {
                ran.iter()
                    .map(|(run, printed)| draw(run, printed))
                    .collect()
            },
        )?;
        Ok(if has_passed {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn draw(run: &CheckRun, printed: &[u8]) -> String {
    let name = printable(&run.name);
    if run.passed {
        return format!("{} {name} ({} s)\n", paint(GREEN, "passed"), run.seconds);
    }
    format!(
        "{}{} {name} ({} s)\n",
        indented(&String::from_utf8_lossy(printed)),
        paint(RED, "FAILED"),
        run.seconds
    )
}
