//! The command line. Each doc comment here is help text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::changes::{check, diff, report};
use super::memory::{handoff, memories};
use super::missions::{inbox, inspect, mission, show};
use super::setup::{config, doctor, install, scope};
use super::spending::{budget, usage};
use super::team::{serve, token};
use super::terminal::shell::Identity;
use super::{bus, call, demo, maintenance, policy, sessions};
use crate::domain::{BusName, Digest};

/// A spending cap, an undo, a true "done" and safe rules for Codex and Claude Code.
#[derive(Parser)]
#[command(name = "hcx", version)]
pub struct Cli {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play a scripted session and mission; needs no agent or account
    Demo(demo::Demo),
    /// Set up this project for your agents
    Init(install::Init),
    /// Set up your agents for all your projects
    Install(install::Install),
    /// Set up Codex through a local plugin
    InstallPlugin(install::InstallPlugin),
    /// Ask your agents whether hcx is really on
    Doctor(doctor::Doctor),
    /// Show the settings in force, and where each comes from
    Config(config::Config),
    /// Undo a set-up; the ledger stays
    Uninstall(install::Uninstall),
    /// List this project's sessions
    Sessions(sessions::list::Sessions),
    /// Take back the latest turn that changed files
    Undo(sessions::undo::Undo),
    /// Put back what the last undo took out
    Redo(sessions::undo::Flags),
    /// Show the latest work, and the open missions' tasks
    Status(inspect::Status),
    /// List whatever needs you, each with the command that settles it
    Inbox,
    /// Tell a session turn by turn, or a task's whole story
    Show(show::Show),
    /// Answer a task's question, or say what to do about its failure
    Answer(inbox::Answer),
    /// Let a request through, or run a result's checks and commit it
    Approve(inbox::Approve),
    /// Turn a request down or send a result back, with the reason
    Reject(inbox::Reject),
    /// Open the live dashboard
    Ui(serve::Ui),
    /// Serve one ledger to a team
    Serve(serve::Serve),
    /// Grant and withdraw access to that server
    #[command(subcommand)]
    Token(token::Token),
    /// Copy the ledger and its artifacts, also while in use
    Backup(maintenance::Backup),
    /// Put a backup back
    Restore(maintenance::Restore),
    /// Copy the ledger to PostgreSQL, or back
    Migrate(maintenance::Migrate),
    /// Print every record as JSON Lines
    Export(maintenance::Export),
    /// Remove unreferenced artifacts, and old snapshots, logs, decisions and mail
    Gc(maintenance::Gc),
    /// List, budget, pause, resume, close or cancel missions
    #[command(subcommand)]
    Mission(mission::Mission),
    /// List every limit and who is held, or raise a limit
    Budget(budget::Budget),
    /// Let held threads carry on, for a stated time
    Release(budget::Release),
    /// Show where the tokens went, in a mission or in all sessions
    Usage(usage::Usage),
    /// Show what a session, a mission or a task has changed
    Diff(diff::Diff),
    /// Print a session or a mission as Markdown, for a pull request
    Report(report::Report),
    /// Run the checks
    Check(check::Check),
    /// Have an agent do a job unattended, with a cap, a verdict and a report
    #[command(after_help = super::run::EXIT_STATUSES)]
    Run(super::run::Run),
    /// Accept changed files that a review has denied
    Accept(diff::Accept),
    /// Take a session's or a task's changes out of the worktree
    Revert(diff::Revert),
    /// Show what happened, event by event
    Log(inspect::Log),
    /// Check that the event log is whole
    #[command(subcommand)]
    Audit(inspect::Audit),
    /// Read stored files and check output
    #[command(subcommand)]
    Artifact(inspect::Artifact),
    /// Show or change which project's rows are in use
    Scope(scope::Scope),
    /// Search, add to and prune the project's memory
    #[command(subcommand)]
    Memory(memories::Memory),
    /// List, show and erase the work that sessions have left for later
    Handoff(handoff::Handoff),
    /// Send mail between agents, and run workers
    #[command(subcommand)]
    Bus(bus::Bus),
    /// Manage the policy components
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Run any tool from a shell
    Call(call::Call),
    /// Print the JSON Schema of every tool's arguments and reply
    Schema,
    /// Serve the tools over stdio (your agent runs this)
    Mcp(Identity),
    /// Answer one hook event on stdin (your agent runs this)
    Hook,
    /// Print a shell's completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
    #[command(hide = true)]
    DashboardSchema,
    #[command(hide = true)]
    WatchTurn { watch: String },
    #[command(hide = true)]
    Confine {
        root: std::path::PathBuf,
        #[arg(long)]
        hide: Vec<std::path::PathBuf>,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    WithLoopback { command: Vec<OsString> },
    #[command(hide = true)]
    Notify { scope: String },
    #[command(hide = true)]
    EmbedMemories,
    #[command(hide = true)]
    RunChecks { folder: PathBuf },
    #[command(hide = true)]
    CompilePolicy { file: PathBuf },
    #[command(hide = true)]
    CompileBuiltIns { digests: Vec<Digest> },
    #[command(hide = true)]
    RunWorker { name: BusName, ticket: String },
    #[command(hide = true)]
    Supervise {
        worker: BusName,
        program: OsString,
        arguments: Vec<OsString>,
    },
}
