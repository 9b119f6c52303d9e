//! Backing up, restoring, exporting and clearing up.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::output::{Output, print_json, with_progress};
use super::shell::Identity;
use crate::config::{Environment, Home, Project, Settings};
use crate::domain::text::printable;
use crate::domain::{Code, Result};
use crate::maintenance;

/// In team mode this machine's ledger is not the one in use.
fn own_home() -> Result<Home> {
    let environment = Environment::load()?;
    match Settings::server(&environment)? {
        Some(server) => Code::InvalidState.refuse(
            format!("The ledger is on {}.", server.url),
            "Run this on that machine, with no HCX_URL.",
        ),
        None => Ok(environment.home),
    }
}

#[derive(clap::Args)]
pub struct Backup {
    /// A folder that does not exist yet
    folder: PathBuf,
}

impl Backup {
    /// Fails if anything was left out, so that a scheduled one is noticed.
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let copied = with_progress("Copying", || {
            maintenance::backup(&own_home()?, &self.folder)
        })?;
        let events = copied.chains.iter().map(|it| it.events).sum::<i64>();
        let artifacts = copied.artifacts;
        output.show(&json!(copied), || {
            printable(&format!(
                "Copied {events} events and {artifacts} artifacts to {}.",
                self.folder.display()
            ))
        })?;
        Ok(if copied.warnings.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `hcx backup` made
    folder: PathBuf,
    /// Replace the present ledger, which is kept beside the new one
    #[arg(long)]
    force: bool,
}

impl Restore {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("restore a backup")?;
        let copied = with_progress("Restoring", || {
            maintenance::restore(&own_home()?, &self.folder, self.force)
        })?;
        let kept = copied
            .kept
            .iter()
            .map(|file| format!(" The ledger before it is now {}.", file.display()));
        let text = format!(
            "Restored {}.{}",
            self.folder.display(),
            kept.collect::<String>()
        );
        output.show(&serde_json::to_value(&copied)?, || printable(&text))
    }
}

#[derive(clap::Args)]
pub struct Export {
    /// Every scope, and the bus [default: this project]
    #[arg(long)]
    all: bool,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let (scope, _) = Project::find(".".as_ref())?.scope(&Environment::load()?)?;
        maintenance::export(&own_home()?, (!self.all).then_some(&scope), |record| {
            print_json(&record)
        })
    }
}

#[derive(clap::Args)]
pub struct Gc {
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    /// Keep whatever is younger than this
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

impl Gc {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("clear up")?;
        let it = maintenance::collect_garbage(&Environment::home()?, self.days, self.dry_run)?;
        output.show(&json!(it), || {
            format!(
                "{} {} artifacts, {} logs, {} sets of snapshots, {} markers, {} receipts, {} decisions, {} messages and {} expired prompts: {} bytes of files.",
                if self.dry_run { "Would remove" } else { "Removed" }, it.artifacts, it.logs, it.snapshots, it.markers, it.receipts, it.decisions, it.messages, it.prompts, it.bytes
            )
        })
    }
}
