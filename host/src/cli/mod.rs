//! The `hcx` command.

mod bus;
mod call;
mod demo;
mod doctor;
mod help;
mod inspect;
mod maintenance;
mod memory;
mod mission;
mod output;
mod policy;
mod scope;
mod serve;
mod setup;
mod shell;
mod token;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

use crate::client::{check_runner, compiling};
use crate::config::Environment;
use crate::domain::{BusName, Result};
use crate::os::panics::catch_panic;
use output::Output;
use shell::{Identity, client};

/// A control plane for Codex's sub-agents: the model spawns, code enforces.
#[derive(Parser)]
#[command(name = "hcx", version)]
struct Cli {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Play a short scripted mission; needs no Codex
    Demo(demo::Demo),
    /// Set up this project for Codex
    Init(setup::Init),
    /// Set up Codex for all your projects
    Install(setup::Install),
    /// Set up Codex through a local plugin
    InstallPlugin(setup::InstallPlugin),
    /// Ask Codex whether hcx is really on
    Doctor(doctor::Doctor),
    /// Undo a set-up; the ledger stays
    Uninstall(setup::Uninstall),
    /// Show the task tree
    Status(inspect::Status),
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
    /// Print every record as JSON Lines
    Export(maintenance::Export),
    /// Remove unreferenced artifacts, and old logs, decisions and mail
    Gc(maintenance::Gc),
    /// List, budget, pause, resume or cancel missions
    #[command(subcommand)]
    Mission(mission::Mission),
    /// Show spending by task, role and model
    Usage(mission::Usage),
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
    Memory(memory::Memory),
    /// Send mail between Codex processes, and run workers
    #[command(subcommand)]
    Bus(bus::Bus),
    /// Manage the policy components
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Run any tool from a shell
    Call(call::Call),
    /// Print the JSON Schema of every tool's arguments and reply
    Schema,
    /// Serve the tools over stdio (Codex runs this)
    Mcp(Identity),
    /// Answer one hook event on stdin (Codex runs this)
    Hook,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    #[command(hide = true)]
    RunChecks { folder: PathBuf },
    #[command(hide = true)]
    CompilePolicy { file: PathBuf },
    #[command(hide = true)]
    RunWorker { name: BusName, ticket: String },
    #[command(hide = true)]
    Supervise {
        worker: BusName,
        program: OsString,
        arguments: Vec<OsString>,
    },
}

fn run_worker(name: BusName, ticket: String) -> Result<()> {
    // An interactive one keeps its terminal.
    let is_watched = std::io::stdin().is_terminal();
    if !is_watched {
        crate::os::process::leave_session();
    }
    crate::worker::Worker::new(client()?, name, ticket, is_watched).run()
}

/// Runs `hcx` with the process's own arguments.
pub fn run() -> ExitCode {
    // The hook runs before every tool call, and has no use for the parser.
    let cli = if std::env::args_os().skip(1).eq(["hook"]) {
        Cli {
            json: false,
            command: Command::Hook,
        }
    } else {
        Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit())
    };
    start_logging(&cli.command);
    let output = Output {
        json: cli.json || matches!(cli.command, Command::Call(_)),
    };
    catch_panic(|| dispatch(cli.command, &output)).unwrap_or_else(|error| {
        output.refuse(&error);
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command, output: &Output) -> Result<ExitCode> {
    match command {
        Command::Demo(demo) => demo.run(output),
        Command::Init(init) => init.run(output),
        Command::Install(install) => install.run(output),
        Command::InstallPlugin(install) => install.run(output),
        Command::Uninstall(uninstall) => uninstall.run(output),
        Command::Doctor(doctor) => return doctor.run(output),
        Command::Status(status) => status.run(output),
        Command::Ui(ui) => ui.run(output),
        Command::Serve(serve) => serve.run(output),
        Command::Token(token) => token.run(output),
        Command::Backup(backup) => return backup.run(output),
        Command::Restore(restore) => restore.run(output),
        Command::Export(export) => export.run(),
        Command::Gc(gc) => gc.run(output),
        Command::Mission(mission) => mission.run(output),
        Command::Usage(usage) => usage.run(output),
        Command::Log(log) => log.run(output),
        Command::Audit(audit) => audit.run(output),
        Command::Artifact(artifact) => artifact.run(output),
        Command::Scope(scope) => scope.run(output),
        Command::Memory(memory) => memory.run(output),
        Command::Bus(bus) => bus.run(output),
        Command::RunWorker { name, ticket } => run_worker(name, ticket),
        Command::Supervise {
            worker,
            program,
            arguments,
        } => {
            return crate::worker::supervise(&Environment::home()?, &worker, program, arguments);
        }
        Command::Policy(policy) => return policy.run(output),
        Command::Call(call) => call.run(output),
        Command::Schema => call::schema(),
        Command::Mcp(identity) => crate::mcp::serve_stdio(identity.declared()?),
        Command::Hook => {
            crate::hook::run(std::io::stdin())?.map_or(Ok(()), |answer| output::print_json(&answer))
        }
        Command::Completions { shell } => help::completions(shell),
        Command::Man => help::manual(),
        Command::CompilePolicy { file } => {
            Environment::home().map(|home| compiling::compile(&home, &file))
        }
        Command::RunChecks { folder } => check_runner::run(&folder),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Logs to stderr at the level in `HCX_LOG`. Without it, only a server logs, and only its failures.
fn start_logging(command: &Command) {
    let chosen = std::env::var("HCX_LOG")
        .ok()
        .and_then(|level| level.parse().ok());
    let default = matches!(command, Command::Serve(_)).then_some(tracing::Level::WARN);
    if let Some(level) = chosen.or(default) {
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(std::io::stderr)
            .init();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_line_of_the_first_release_parses() {
        for line in
            include_str!("../../../tests/fixtures/release-1-interfaces/commands.txt").lines()
        {
            let parsed = super::help::command().try_get_matches_from(line.split(' '));
            assert!(parsed.is_ok(), "{line}: {}", parsed.unwrap_err());
        }
    }
}
