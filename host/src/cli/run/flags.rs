//! The flags of `hcx run`.

use std::path::PathBuf;

use crate::domain::{Amount, time};

pub const EXIT_STATUSES: &str = "Exit status:
  0  done, and no check fails
  1  an error, or an interruption
  2  bad arguments
  3  a check fails
  4  a limit or a loop stopped it
  5  it needs a person";

#[derive(clap::Args)]
pub struct Run {
    /// What to do [default: read from stdin]
    pub prompt: Option<String>,
    /// Stop at this many US dollars
    #[arg(long, value_name = "USD")]
    pub cost_usd: Option<Amount>,
    /// Stop at this many tokens, such as 2M
    #[arg(long, value_name = "N")]
    pub tokens: Option<Amount>,
    /// Stop after this long, such as 30m or 8h
    #[arg(long, value_name = "TIME", value_parser = time::seconds)]
    pub time: Option<u32>,
    /// A shell command that must pass on the final files; give it once for each
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Write a report in Markdown, however the run ends
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Carry on with a session, under its earlier limits and checks [default: the latest run here]
    #[arg(long, value_name = "SESSION", num_args = 0..=1)]
    pub resume: Option<Option<String>>,
    /// Wait for a quota to reset, or for the person to answer
    #[arg(long)]
    pub wait: bool,
    /// Unless the exit status is 0, leave the files as they were found
    #[arg(long)]
    pub undo_on_failure: bool,
    /// Work in a private copy, and merge it only if the exit status is 0
    #[arg(long)]
    pub isolate: bool,
    /// The program that does the work [default: that of a resumed session, or else the first that is installed]
    #[arg(long, value_parser = crate::cli::terminal::shell::one_of::<crate::domain::HostId>())]
    pub host: Option<crate::domain::HostId>,
    /// Flags for `codex exec` or `claude -p`
    #[arg(last = true, value_name = "HOST FLAGS")]
    pub flags: Vec<String>,
}
