//! `hcx policy`.

mod author;
mod history;
mod manage;
mod shared;

use std::process::ExitCode;

use super::output::Output;
use crate::domain::Result;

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
