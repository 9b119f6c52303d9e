//! The `hcx` command.

mod args;
mod bus;
mod call;
mod changes;
mod demo;
mod help;
mod maintenance;
mod memory;
mod missions;
mod policy;
mod run;
mod sessions;
mod setup;
mod spending;
mod team;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use args::{Cli, Command};
use clap::FromArgMatches;
use clap::error::{ContextKind, ContextValue};
use terminal::output::Output;
use terminal::shell::client;

use crate::client::checks::runner;
use crate::client::history::watcher::Watch;
use crate::client::{Client, compile, notify};
use crate::config::Environment;
use crate::domain::{BusName, Result, Scope};
use crate::engine::Service;
use crate::os::panics::catch_panic;
use crate::os::{loopback, process};
use crate::server;

fn run_worker(name: BusName, ticket: String) -> Result<()> {
    // An interactive one keeps its terminal.
    let is_watched = std::io::stdin().is_terminal();
    if !is_watched {
        crate::os::process::leave_session();
    }
    crate::worker::Worker::new(client()?, name, ticket, is_watched).run()
}

/// The home is pruned here, once a turn is over, since nobody waits for this process.
fn watch_turn(watch: Watch) -> Result<()> {
    let (client, _) = Client::with_last_good_settings(Environment::load()?, ".".as_ref())?;
    watch.run(&client)?;
    crate::maintenance::prune_if_due(&client.machine.environment, client.machine.settings.history)
}

fn notify(scope: Scope) -> Result<()> {
    let (client, _) =
        Client::with_last_good_settings(terminal::shell::environment()?, ".".as_ref())?;
    let machine = client.personal()?.unwrap_or(client).machine;
    let service = Service::open(
        machine.environment.clone(),
        machine.settings.clone(),
        notify::LEDGER_TIME,
    )?;
    notify::send(&service, &scope)
}

/// Runs `hcx` with the process's own arguments.
pub fn run() -> ExitCode {
    // The hook runs before every tool call, and has no use for the parser.
    let cli = if crate::hook::is_this_process() {
        Cli {
            json: false,
            command: Command::Hook,
        }
    } else {
        let matches = help::command().try_get_matches();
        matches
            .and_then(|it| Cli::from_arg_matches(&it))
            .unwrap_or_else(|error| without_hidden_commands(without_passwords(error)).exit())
    };
    start_logging(&cli.command);
    let output = Output {
        json: cli.json || matches!(cli.command, Command::Call(_)),
    };
    catch_panic(|| dispatch(cli.command, &output)).unwrap_or_else(|error| {
        if error == terminal::output::closed_output() {
            return ExitCode::SUCCESS;
        }
        output.refuse(&error);
        ExitCode::FAILURE
    })
}

/// The parser quotes an argument that it did not expect, and a database's URL may hold a password.
fn without_passwords(mut error: clap::Error) -> clap::Error {
    for kind in [
        ContextKind::InvalidArg,
        ContextKind::InvalidValue,
        ContextKind::InvalidSubcommand,
    ] {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if text.contains("://")) {
            error.insert(kind, ContextValue::String("URL".into()));
        }
    }
    error
}

/// The parser would also suggest the commands that only hcx itself runs.
fn without_hidden_commands(mut error: clap::Error) -> clap::Error {
    fn is_hidden(command: &clap::Command, name: &str) -> bool {
        command
            .get_subcommands()
            .any(|inner| inner.is_hide_set() && inner.get_name() == name || is_hidden(inner, name))
    }
    if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
        let command = help::command();
        names.retain(|name| !is_hidden(&command, name));
        if !names.is_empty() {
            error.insert(
                ContextKind::SuggestedSubcommand,
                ContextValue::Strings(names),
            );
        }
    }
    error
}

fn dispatch(command: Command, output: &Output) -> Result<ExitCode> {
    match command {
        Command::Demo(demo) => demo.run(output),
        Command::Init(init) => init.run(output),
        Command::Install(install) => install.run(output),
        Command::InstallPlugin(install) => install.run(output),
        Command::Uninstall(uninstall) => uninstall.run(output),
        Command::Doctor(doctor) => return doctor.run(output),
        Command::Config(config) => config.run(output),
        Command::Sessions(sessions) => sessions.run(output),
        Command::Run(run) => return run.run(output),
        Command::Undo(undo) => undo.run(output),
        Command::Redo(redo) => redo.redo(output),
        Command::Status(status) => status.run(output),
        Command::Inbox => missions::inbox::list(output),
        Command::Show(show) => show.run(output),
        Command::Answer(answer) => answer.run(output),
        Command::Approve(approve) => approve.run(output),
        Command::Reject(reject) => reject.run(output),
        Command::Ui(ui) => ui.run(output),
        Command::Serve(serve) => serve.run(output),
        Command::Token(token) => token.run(output),
        Command::Backup(backup) => return backup.run(output),
        Command::Restore(restore) => restore.run(output),
        Command::Migrate(migrate) => return migrate.run(output),
        Command::Export(export) => export.run(),
        Command::Gc(gc) => gc.run(output),
        Command::Mission(mission) => mission.run(output),
        Command::Budget(budget) => budget.run(output),
        Command::Release(release) => release.run(output),
        Command::Usage(usage) => usage.run(output),
        Command::Diff(diff) => diff.run(output),
        Command::Report(report) => report.run(output),
        Command::Check(check) => return check.run(output),
        Command::Accept(accept) => accept.run(output),
        Command::Revert(revert) => revert.run(output),
        Command::Log(log) => log.run(output),
        Command::Audit(audit) => audit.run(output),
        Command::Artifact(artifact) => artifact.run(output),
        Command::Scope(scope) => scope.run(output),
        Command::Memory(memory) => memory.run(output),
        Command::Handoff(handoff) => handoff.run(output),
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
        Command::DashboardSchema => terminal::output::print_json(&server::dashboard_schema()?),
        Command::Schema => call::schema(),
        Command::Mcp(identity) => crate::mcp::serve_stdio(identity.declared()?),
        Command::Hook => crate::hook::run(crate::hosts::of_this_process())?
            .map_or(Ok(()), |answer| terminal::output::print_json(&answer)),
        Command::Completions { shell } => help::completions(shell),
        Command::Man => help::manual(),
        Command::CompilePolicy { file } => {
            Environment::home().map(|home| compile::compile(&home, &file))
        }
        Command::CompileBuiltIns { digests } => {
            Environment::home().map(|home| crate::policy::compile_built_ins(&home, &digests))
        }
        Command::Notify { scope } => notify(Scope(scope)),
        Command::EmbedMemories => {
            crate::client::embedding::run_in_background(terminal::shell::environment()?)
        }
        Command::WatchTurn { watch } => watch_turn(serde_json::from_str(&watch)?),
        Command::Confine {
            root,
            hide,
            command,
        } => crate::client::checks::step::confine(&root, &hide, &command),
        Command::WithLoopback { command } => loopback::run_isolated(&command)
            .map_err(|cause| process::unstartable("the sandbox", cause)),
        Command::RunChecks { folder } => runner::run(&folder),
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
