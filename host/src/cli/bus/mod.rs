//! `hcx bus`.

mod identity;
mod mail;
mod watch;
mod workers;

use std::io::IsTerminal;

use identity::acting_as;
pub use mail::return_mail;

use super::terminal::output::Output;
use super::terminal::shell::client;
use crate::domain::{AgentId, BusName, Code, Result, WorkerKind};
use crate::features::bus::presence;
use crate::os::liveness;

#[derive(clap::Subcommand)]
pub enum Bus {
    /// Take a name on the bus
    Register {
        #[command(flatten)]
        agent: Present,
        /// A few words on what it does
        #[arg(long, allow_hyphen_values = true)]
        label: Option<String>,
    },
    /// Show that an agent is still there
    Heartbeat(Present),
    /// List the agents
    List(watch::List),
    /// Show one agent, or one task and its result
    Status(watch::Status),
    /// Send a message or a task
    Send(mail::Send),
    /// Show unread mail, oldest first
    Poll(mail::Poll),
    /// Answer a message, which ends its task
    Reply(mail::Reply),
    /// List the latest tasks
    Tasks(watch::History),
    /// List the latest events
    Events(watch::History),
    /// Show a worker's output
    Logs(watch::Logs),
    /// Start a detached worker that takes task after task
    StartWorker(workers::Start),
    /// Be a worker, in the foreground
    WorkerLoop(workers::Start),
    /// Run one detached `codex exec`, whose last message is the reply
    SpawnCodex(workers::Start),
    /// Start an interactive Codex, in tmux or a terminal window
    LaunchCodex {
        #[command(flatten)]
        start: workers::Start,
        /// Open a terminal window instead of a tmux session
        #[arg(long)]
        open_terminal: bool,
    },
    /// End a worker, and fail its open tasks
    StopAgent(workers::Stop),
}

#[derive(clap::Args)]
pub struct Present {
    /// The agent's name on the bus [default: CODEX_AGENT_ID]
    #[arg(long, value_name = "NAME")]
    agent: Option<BusName>,
    /// It is online for as long as this process lives [default: the terminal's shell, if there is one]
    #[arg(long)]
    pid: Option<u32>,
}

impl Present {
    fn register(self, label: Option<String>, output: &Output) -> Result<()> {
        let mut caller = acting_as(self.agent)?;
        if caller.id == AgentId::Operator && caller.bus_name.is_none() {
            return Code::InvalidArgument
                .refuse("No agent is named.", "Pass --agent, or set CODEX_AGENT_ID.");
        }
        let in_terminal = std::io::stderr().is_terminal() && caller.id.thread().is_none();
        let shell = in_terminal.then(liveness::session_leader).flatten();
        caller.process = self
            .pid
            .or(shell.filter(|&it| it != std::process::id()))
            .and_then(liveness::identify);
        if caller.process.is_none()
            && let Some(pid) = self.pid
        {
            return Code::NotFound.refuse(format!("There is no process {pid}."), "Check --pid.");
        }
        let (agent, reply) = client()?.ask(caller, &presence::Register { name: None, label })?;
        output.show(&reply, || watch::draw_agents(&[agent]))
    }
}

impl Bus {
    pub fn run(self, output: &Output) -> Result<()> {
        match self {
            Self::Register { agent, label } => agent.register(label, output),
            Self::Heartbeat(agent) => agent.register(None, output),
            Self::List(list) => list.run(output),
            Self::Status(status) => status.run(output),
            Self::Send(send) => send.run(output),
            Self::Poll(poll) => poll.run(output),
            Self::Reply(reply) => reply.run(output),
            Self::Tasks(history) => history.tasks(output),
            Self::Events(history) => history.events(output),
            Self::Logs(logs) => logs.run(output),
            Self::StartWorker(start) => start.detached(WorkerKind::Persistent, false, output),
            Self::WorkerLoop(start) => start.in_the_foreground(output),
            Self::SpawnCodex(start) => start.detached(WorkerKind::Once, false, output),
            Self::LaunchCodex {
                start,
                open_terminal,
            } => start.detached(WorkerKind::Interactive, open_terminal, output),
            Self::StopAgent(stop) => stop.run(output),
        }
    }
}
