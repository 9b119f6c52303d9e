//! `hcx policy`.

mod author;
mod history;
mod manage;

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Map, Value};

use super::output::{GREEN, Output, RED, YELLOW, excerpt, paint, with_progress};
use crate::config::Environment;
use crate::domain::{Code, PolicyVerdict, Result};
use crate::policy::{Gate, Policy as Component};

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Start a policy in a new folder
    New(author::New),
    /// Build a policy's folder into a component
    Build(author::Build),
    /// Run a policy's cases.toml on its built component
    Test(author::Test),
    /// Put one request to a component, and show the verdict, fuel and time
    Eval(author::Eval),
    /// Show a component's gates, WIT version, imports and digest
    Inspect(manage::Inspect),
    /// Validate a component, copy it in and pin it in the settings
    Add(manage::Add),
    /// Take a component out of the settings
    Remove(manage::Remove),
    /// Show every policy, with its mode, gates and digest
    List,
    /// Show who was denied or warned, and by which rule
    Log(history::Log),
    /// List the recorded decisions that a component would change
    Replay(history::Replay),
}

impl Policy {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        match self {
            Self::New(new) => new.run(output),
            Self::Build(build) => build.run(output),
            Self::Test(test) => return test.run(output),
            Self::Eval(eval) => eval.run(output),
            Self::Inspect(inspect) => inspect.run(output),
            Self::Add(add) => add.run(output),
            Self::Remove(remove) => remove.run(output),
            Self::List => manage::list(output),
            Self::Log(log) => log.run(output),
            Self::Replay(replay) => replay.run(output),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Compiles the component in a file or a built folder, unless that was done before.
fn open(path: &Path) -> Result<Component> {
    let (home, file) = (Environment::home()?, crate::policy_dev::component_at(path)?);
    with_progress("Compiling", || Component::open(&home, &file)).map_err(|cause| {
        Code::InvalidArgument.error(
            format!("{} is no hcx policy: {cause}.", file.display()),
            "Make one with `hcx policy new` and `hcx policy build`.",
        )
    })
}

fn gate(name: &str) -> Result<Gate, String> {
    Gate::named(name).ok_or_else(|| {
        format!(
            "expected one of: {}",
            crate::domain::text::join(Gate::ALL.iter().map(|gate| gate.name()))
        )
    })
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

fn describe(verdict: PolicyVerdict, rule: Option<&str>, message: Option<&str>) -> String {
    let style = match verdict {
        PolicyVerdict::Allow => GREEN,
        PolicyVerdict::Warn => YELLOW,
        _ => RED,
    };
    let rule = rule
        .map(|rule| format!(" ({})", excerpt(rule, 100)))
        .unwrap_or_default();
    format!(
        "{}{rule} {}",
        paint(style, verdict),
        excerpt(message.unwrap_or_default(), 1_000)
    )
}
