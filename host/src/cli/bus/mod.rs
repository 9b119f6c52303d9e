//! `hcx bus`.

mod mail;
mod watch;
mod workers;

use std::io::IsTerminal;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::output::Output;
use super::{Identity, client};
use crate::codex::given_bus_name;
use crate::domain::{AgentId, BusName, Caller, Code, Result, Sandbox};
use crate::engine::Operation;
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
    /// [default: CODEX_AGENT_ID]
    #[arg(long, value_name = "NAME")]
    agent: Option<BusName>,
    /// It is online for as long as this process lives [default: the terminal's shell, if there is one]
    #[arg(long)]
    pid: Option<u32>,
}

#[derive(clap::Args)]
struct Sender {
    /// [default: CODEX_AGENT_ID, or else the operator]
    #[arg(long, value_name = "NAME")]
    from: Option<BusName>,
}

/// Whoever is at this shell, under that name.
fn acting_as(name: Option<BusName>) -> Result<Caller> {
    let (mut caller, bus_name) = (
        Identity::default().caller()?,
        name.map_or_else(given_bus_name, |name| Ok(Some(name)))?,
    );
    if caller.id.thread().is_none() {
        caller.id = bus_name
            .as_ref()
            .and_then(|name| name.to_string().parse().ok())
            .unwrap_or(caller.id);
        // No sandbox holds a person's shell.
        caller.thread_info.sandbox = Some(Sandbox::DangerFullAccess);
    }
    Ok(Caller { bus_name, ..caller })
}

fn ask_as<O: Operation<Reply: DeserializeOwned>>(
    name: Option<BusName>,
    arguments: Value,
) -> Result<(O::Reply, Value)> {
    client()?.ask::<O>(acting_as(name)?, arguments)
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
        if let Some(pid) = self.pid.filter(|_| caller.process.is_none()) {
            return Code::NotFound.refuse(format!("There is no process {pid}."), "Check --pid.");
        }
        let (agent, reply) =
            client()?.ask::<presence::Register>(caller, json!({ "label": label }))?;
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
            Self::StartWorker(start) => start.detached(json!({ "mode": "persistent" }), output),
            Self::WorkerLoop(start) => start.in_the_foreground(output),
            Self::SpawnCodex(start) => start.detached(json!({ "mode": "once" }), output),
            Self::LaunchCodex {
                start,
                open_terminal,
            } => start.detached(
                json!({ "mode": "interactive", "open_terminal": open_terminal }),
                output,
            ),
            Self::StopAgent(stop) => stop.run(output),
        }
    }
}
