//! Backing up, restoring, moving, exporting and clearing up.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::terminal::output::{Output, counting, print_json, with_progress};
use super::terminal::shell;
use super::terminal::shell::Identity;
use crate::config::{Environment, Project, Settings};
use crate::domain::text::printable;
use crate::domain::{Code, Result};
use crate::maintenance::{self, Copied};
use crate::store::Database;

/// In team mode this machine's ledger is not the one in use.
fn own_ledger() -> Result<Environment> {
    let environment = shell::environment()?;
    match Settings::server(&environment)? {
        Some(server) => Code::InvalidState.refuse(
            format!("The ledger is on {}.", server.url),
            "Run this on that machine, with no HCX_URL.",
        ),
        None => Ok(environment),
    }
}

/// A copy fails if anything was left out, so that a scheduled one is noticed.
fn exit_code(copied: &Copied) -> ExitCode {
    if copied.warnings.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn note_of_kept(copied: &Copied) -> String {
    let kept = copied.kept.as_ref();
    let kept = kept.map(|file| format!("The ledger before it is now {}.", file.display()));
    kept.iter()
        .chain(&copied.withdrawn)
        .map(|sentence| format!(" {sentence}"))
        .collect()
}

#[derive(clap::Args)]
pub struct Backup {
    /// A folder that does not exist yet
    folder: PathBuf,
}

impl Backup {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let copied = with_progress("Copying", || {
            maintenance::backup(&own_ledger()?, &self.folder)
        })?;
        let events = copied.chains.iter().map(|it| it.events).sum::<i64>();
        let artifacts = copied.artifacts;
        output.show(&json!(copied), || {
            printable(&format!(
                "Copied {events} events and {artifacts} artifacts to {}.",
                self.folder.display()
            ))
        })?;
        Ok(exit_code(&copied))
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
            maintenance::restore(&own_ledger()?, &self.folder, self.force)
        })?;

        let text = format!(
            "Restored {}.{}",
            self.folder.display(),
            note_of_kept(&copied)
        );
        output.show(&serde_json::to_value(&copied)?, || printable(&text))
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("direction").required(true))]
pub struct Migrate {
    /// Copy this home's ledger into that database [default: HCX_DATABASE_URL]
    #[arg(long, value_name = "URL", group = "direction")]
    to: Option<Option<String>>,
    /// Copy that database's ledger into this home [default: HCX_DATABASE_URL]
    #[arg(long, value_name = "URL", group = "direction")]
    from: Option<Option<String>>,
    /// Replace a ledger that is there already, which is kept in hcx's home
    #[arg(long)]
    force: bool,
}

impl Migrate {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        Identity::require_operator("move the ledger")?;
        let is_inward = self.from.is_some();
        let environment = own_ledger()?.with_database(self.to.or(self.from).flatten());
        let Some(url) = &environment.database else {
            return Code::InvalidArgument.refuse(
                "No database is named.",
                "Give its postgres:// URL after the flag, or in HCX_DATABASE_URL.",
            );
        };
        let (copied, place, next) = if is_inward {
            let copied =
                counting(|progress| maintenance::migrate_from(&environment, self.force, progress))?;
            (
                copied,
                environment.home.ledger.display().to_string(),
                "Start `hcx serve` with no database to use it.",
            )
        } else {
            let place = Database::at(url)?.to_string();
            let copied =
                counting(|progress| maintenance::migrate_to(&environment, self.force, progress))?;
            (
                copied,
                place,
                "Start `hcx serve` with --database or HCX_DATABASE_URL to use it.",
            )
        };
        let events: i64 = copied.chains.iter().map(|it| it.events).sum();
        let text = format!(
            "Copied {events} events and {} artifacts to {place}, and verified {} chains.{} {next}",
            copied.artifacts,
            copied.chains.len(),
            note_of_kept(&copied)
        );
        output.show(&json!(copied), || printable(&text))?;
        Ok(exit_code(&copied))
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
        maintenance::export(&own_ledger()?, (!self.all).then_some(&scope), |record| {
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
        let environment = Environment::load()?.with_database(None);
        let it = maintenance::collect_garbage(&environment, self.days, self.dry_run)?;
        output.show(&json!(it), || {
            format!(
                "{} {} artifacts, {} logs, {} sets of snapshots, {} markers, {} receipts, {} decisions, {} messages and {} expired prompts: {} bytes of files.",
                if self.dry_run { "Would remove" } else { "Removed" }, it.artifacts, it.logs, it.snapshots, it.markers, it.receipts, it.decisions, it.messages, it.prompts, it.bytes
            )
        })
    }
}
