//! `hcx check`: runs the checks as the end of a turn or a mission would.

use std::process::ExitCode;

use serde_json::json;

use crate::cli::terminal::output::{GREEN, Output, RED, indented, paint, with_progress};
use crate::cli::terminal::shell::{Identity, client};
use crate::client::checks::launch::{self, Ran};
use crate::client::checks::verdicts::Verdicts;
use crate::client::machine::Machine;
use crate::config::{self, user_file};
use crate::domain::text::printable;
use crate::domain::{Code, Result};
use crate::features::evidence::run_checks;
use crate::features::sessions::review;

#[derive(clap::Args)]
pub struct Check {
    /// The check to run [default: every check that is not optional]
    name: Option<String>,
    /// From now on, run it outside the sandbox in this project
    #[arg(long, requires = "name")]
    exempt: bool,
    /// Forget how many tests it used to run
    #[arg(long)]
    reset: bool,
}

impl Check {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let (mut client, caller) = (client()?, Identity::default().caller()?);
        let (list, _) = client.ask(
            caller.clone(),
            &run_checks::List {
                name: self.name.clone(),
            },
        )?;
        if list.checks.is_empty() {
            return Code::NotFound.refuse(
                "No check is required here.",
                "Name an optional one, or add one to .codex/hcx.toml: a line `[checks.test]`, and under it the command, as in \
                 `run = [\"make\", \"test\"]`.",
            );
        }
        if self.exempt || self.reset {
            caller.require_operator("relax a check")?;
            list.checks
                .iter()
                .try_for_each(|(_, check)| self.relax(&client.machine, check))?;
            client = self::client()?;
        }

        let ran = with_progress("Running the checks", || {
            launch::run_here(&client.machine, &list.checks)
        })?;
        let has_passed = ran.iter().all(|it| it.run.passed);
        if has_passed && self.name.is_none() {
            // A token that cannot write leaves the inbox as it is.
            _ = client.ask(caller, &review::Clear {});
        }
        let rows = ran.iter().map(|Ran { run, ending, output }| {
            json!({
                "name": run.name, "passed": run.passed, "exit_code": run.exit_code, "seconds": run.seconds,
                "tests": ending.tests.map(|tests| tests.ran), "output": String::from_utf8_lossy(output),
            })
        });
        let warnings = launch::notices(&client.machine, &list.checks, &ran);
        let reply = json!({ "passed": has_passed, "checks": rows.collect::<Vec<_>>(), "warnings": warnings });
        output.show(&reply, || ran.iter().map(draw).collect())?;
        Ok(if has_passed {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn relax(&self, machine: &Machine, check: &config::Check) -> Result<()> {
        let (home, project) = (&machine.environment.home, &machine.project);
        if self.reset {
            Verdicts::of(home, &project.root).forget(check.identity())?;
        }
        if self.exempt {
            let check = config::Check {
                run: check.run.clone(),
                cwd: check.cwd.clone(),
                env: check.env.clone(),
                ..Default::default()
            };
            user_file::add(home, project, "exempt", &check)?;
        }
        Ok(())
    }
}

fn draw(Ran { run, output, .. }: &Ran) -> String {
    let name = printable(&run.name);
    if run.passed {
        return format!("{} {name} ({} s)\n", paint(GREEN, "passed"), run.seconds);
    }
    let output = String::from_utf8_lossy(output);
    format!(
        "{}{} {name} ({} s)\n",
        indented(&console::strip_ansi_codes(&output)),
        paint(RED, "FAILED"),
        run.seconds
    )
}
