//! Starting and stopping workers from a shell.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::mail::Body;
use super::{Sender, acting_as, ask_as};
use crate::cli::client;
use crate::cli::output::Output;
use crate::domain::text::printable;
use crate::domain::{BusName, Caller, Code, Result, TaskId};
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
    /// [default: the task's, or else Codex's own]
    #[arg(long)]
    model: Option<String>,
    /// [default: the task's, or else Codex's own]
    #[arg(long)]
    effort: Option<String>,
    /// [default: Codex's own]
    #[arg(long, value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    sandbox: Option<String>,
}

impl Start {
    fn split(self) -> Result<(Option<BusName>, Value)> {
        let arguments = json!({
            "name": self.agent, "workspace": self.workspace.map(|path| path.to_string_lossy().into_owned()),
            "text": self.body.read()?, "replace": self.replace, "task_id": self.task,
            "model": self.model, "effort": self.effort, "sandbox": self.sandbox,
        });
        Ok((self.owner.from, arguments))
    }

    pub fn detached(self, how: Value, output: &Output) -> Result<()> {
        let (owner, mut arguments) = self.split()?;
        how.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| arguments[key] = value.clone());
        let (it, reply) = ask_as::<workers::Start>(owner, arguments)?;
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
        let ((owner, start), client, ticket) = (self.split()?, client()?, random::word()?);
        if !start["text"].is_null() {
            return Code::InvalidArgument.refuse(
                "worker-loop takes no text.",
                "Send it tasks with `hcx bus send --type task`.",
            );
        }
        let caller = Caller {
            process: liveness::identify(std::process::id()),
            ..acting_as(owner)?
        };
        let (it, reply) =
            client.ask::<workers::Serve>(caller, json!({ "start": start, "ticket": ticket }))?;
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
    #[arg(long, value_name = "NAME")]
    agent: BusName,
    #[arg(long, allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Stop {
    pub fn run(self, output: &Output) -> Result<()> {
        let (it, reply) = ask_as::<workers::Stop>(
            self.owner.from,
            json!({ "name": self.agent, "reason": self.reason }),
        )?;
        output.show(&reply, || format!("{} is stopped.", it.name))
    }
}
