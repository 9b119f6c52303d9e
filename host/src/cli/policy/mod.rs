//! `hcx policy`.

mod author;
mod history;
mod manage;
mod owner;
mod packs;
mod rules;
mod shared;

use std::process::ExitCode;

use super::terminal::output::Output;
use crate::cli::terminal::shell::Identity;
use crate::domain::Result;

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Start a policy or a pack in a new folder
    New(author::New),
    /// Build a policy's folder into a component
    Build(author::Build),
    /// Run the cases.toml of a built policy, or of a pack
    Test(author::Test),
    /// Show how the rules judge a command, or put one request to a component
    Eval(author::Eval),
    /// Show a component's gates, WIT version, imports and digest
    Inspect(manage::Inspect),
    /// Validate a component or a pack, and pin it in the settings
    Add(manage::Add),
    /// Show what a pack's newer commit changes, and move its pin
    Update(packs::Update),
    /// Get the pinned packs that this machine lacks
    Fetch,
    /// Take a component or a pack out of the settings
    Remove(manage::Remove),
    /// Show every policy, with its mode, gates and digest
    List,
    /// Print the rules in force, or those of one preset
    Show(rules::Show),
    /// Show who was denied or warned, and by which rule
    Log(history::Log),
    /// List the recorded decisions that a component would change
    Replay(history::Replay),
}

impl Policy {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        if matches!(self, Self::Add(_) | Self::Remove(_) | Self::Update(_)) {
            Identity::require_operator("change the policies")?;
        }
        match self {
            Self::New(new) => new.run(output),
            Self::Build(build) => build.run(output),
            Self::Test(test) => return test.run(output),
            Self::Eval(eval) => eval.run(output),
            Self::Inspect(inspect) => inspect.run(output),
            Self::Add(add) => add.run(output),
            Self::Remove(remove) => remove.run(output),
            Self::Update(update) => update.run(output),
            Self::Fetch => packs::fetch(output),
            Self::List => manage::list(output),
            Self::Show(show) => show.run(output),
            Self::Log(log) => log.run(output),
            Self::Replay(replay) => replay.run(output),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
