//! Starting and stopping workers from a shell.

use std::path::PathBuf;

use super::identity::{Sender, acting_as, ask_as};
use super::mail::Body;
use crate::cli::terminal::output::Output;
use crate::cli::terminal::shell::{client, one_of};
use crate::domain::text::printable;
use crate::domain::{BusName, Caller, Code, Result, Sandbox, TaskId, WorkerKind};
use crate::features::bus::workers;
use crate::os::{liveness, random};
use crate::worker::Worker;

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    owner: Sender,
    /// The worker's name, which is local to its owner
    #[arg(long, value_name = "NAME")]
    agent: BusName,
    /// Where Codex runs [default: here]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    body: Body,
    /// End the worker that has this name, and start afresh
    #[arg(long)]
    replace: bool,
    /// The mission task that it works on
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    /// The model that it runs on [default: the task's, or else Codex's own]
    #[arg(long)]
    model: Option<String>,
    /// Its reasoning effort [default: the task's, or else Codex's own]
    #[arg(long)]
    effort: Option<String>,
    /// The program that it runs in [default: the caller's, or else the first that is installed]
    #[arg(long, value_parser = one_of::<crate::domain::HostId>())]
    host: Option<crate::domain::HostId>,
    /// What its commands may touch [default: the host's own]
    #[arg(long, value_parser = one_of::<Sandbox>())]
    sandbox: Option<Sandbox>,
}

impl Start {
    /// The owner, and the operation with its kind of worker left open.
    fn split(self) -> Result<(Option<BusName>, workers::Start)> {
        let start = workers::Start {
            name: self.agent,
            text: self.body.read()?,
            mode: None,
            host: self.host,
            // A path travels as text. One that is not UTF-8 is then reported as no folder.
            workspace: self
                .workspace
                .map(|path| path.to_string_lossy().into_owned().into()),
            task_id: self.task,
            model: self.model,
            effort: self.effort,
            sandbox: self.sandbox,
            replace: Some(self.replace),
            open_terminal: None,
        };
        Ok((self.owner.from, start))
    }

    pub fn detached(self, kind: WorkerKind, open_terminal: bool, output: &Output) -> Result<()> {
        let (owner, mut start) = self.split()?;
        start.mode = Some(kind);
        start.open_terminal = Some(open_terminal);
        let (it, reply) = ask_as(owner, &start)?;
        output.show(&reply, || {
            let task = it
                .message_id
                .map(|id| format!(" Its answer to {id} will come as mail."))
                .unwrap_or_default();
            let state = match (it.command.as_deref().map(printable), it.started) {
                (Some(command), true) => format!("has started. To watch it, run: {command}\n"),
                (Some(command), false) => {
                    format!("starts when you run this, within half an hour: {command}\n")
                }
                (None, _) if it.reused => "is already online.".into(),
                (None, _) => "has started.".into(),
            };
            format!(
                "{} {state}{}",
                it.name,
                if state.ends_with('\n') {
                    task.trim_start()
                } else {
                    &task
                }
            )
        })
    }

    pub fn in_the_foreground(self, output: &Output) -> Result<()> {
        let (owner, start) = self.split()?;
        let client = client()?;
        let ticket = random::word()?;
        if start.text.is_some() {
            return Code::InvalidArgument.refuse(
                "worker-loop takes no text.",
                "Send it tasks with `hcx bus send --type task`.",
            );
        }
        let caller = Caller {
            process: liveness::identify(std::process::id()),
            ..acting_as(owner)?
        };
        let (it, reply) = client.ask(
            caller,
            &workers::Serve {
                start,
                ticket: ticket.clone(),
            },
        )?;
        output.show(&reply, || {
            format!("Serving as {}. Ctrl-C ends it.", it.name)
        })?;
        Worker::new(client, it.name, ticket, true).run()
    }
}

#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    owner: Sender,
    /// The worker to end
    #[arg(long, value_name = "NAME")]
    agent: BusName,
    /// Why it is ended, for the record
    #[arg(long, allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Stop {
    pub fn run(self, output: &Output) -> Result<()> {
        let (it, reply) = ask_as(
            self.owner.from,
            &workers::Stop {
                name: self.agent,
                reason: self.reason,
            },
        )?;
        output.show(&reply, || format!("{} is stopped.", it.name))
    }
}
