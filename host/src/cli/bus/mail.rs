//! Sending, polling and replying from a shell.

use std::path::PathBuf;
use std::time::Instant;

use super::identity::{Sender, acting_as, ask_as};
use crate::cli::terminal::output::{BOLD, Output, RED, indented, paint};
use crate::cli::terminal::shell::{at_least_one, client, read_text};
use crate::client::Client;
use crate::domain::{BusName, Caller, Code, MessageId, Result, Text};
use crate::features::bus::mail::{self, MessageView, Sendable};
use crate::features::bus::{MAX_TEXT_BYTES, MAX_WAIT_SECONDS};

#[derive(clap::Args)]
pub struct Body {
    /// The text of the message or the task
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Read the text from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    text_file: Option<PathBuf>,
}

impl Body {
    pub fn read(self) -> Result<Option<Text>> {
        match self.text_file {
            Some(file) => Ok(Some(Text(read_text(&file, MAX_TEXT_BYTES as u64)?))),
            None => Ok(self.text.map(Text)),
        }
    }

    fn required(self) -> Result<Text> {
        self.read()?.ok_or_else(|| {
            Code::InvalidArgument.error("There is no text.", "Pass --text or --text-file.")
        })
    }
}

#[derive(clap::Args)]
pub struct Send {
    #[command(flatten)]
    sender: Sender,
    /// The agent that receives it
    #[arg(long, value_name = "NAME")]
    to: BusName,
    /// A task is tracked to its result
    #[arg(long = "type", value_name = "TYPE", default_value = "message", value_parser = ["task", "message"])]
    kind: String,
    #[command(flatten)]
    body: Body,
}

impl Send {
    pub fn run(self, output: &Output) -> Result<()> {
        let operation = mail::Send {
            to: self.to,
            kind: Some(if self.kind == "task" {
                Sendable::Task
            } else {
                Sendable::Message
            }),
            text: self.body.required()?,
        };
        let (sent, reply) = ask_as(self.sender.from, &operation)?;
        output.show(&reply, || {
            format!("Sent {} {} to {}.", self.kind, sent.message_id, sent.to)
        })
    }
}

#[derive(clap::Args)]
pub struct Poll {
    /// Whose mail to show [default: CODEX_AGENT_ID, or else the operator]
    #[arg(long, value_name = "NAME")]
    agent: Option<BusName>,
    /// Take the mail, so that no one gets it again
    #[arg(long)]
    claim: bool,
    /// How many messages to show at most [default: 20]
    #[arg(long, short = 'n')]
    limit: Option<u32>,
    /// Wait this long for some
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = seconds)]
    wait: f64,
}

fn seconds(written: &str) -> Result<f64, &'static str> {
    written
        .parse()
        .ok()
        .filter(|seconds| *seconds >= 0.0)
        .ok_or("expected 0 or more seconds")
}

impl Poll {
    pub fn run(self, output: &Output) -> Result<()> {
        let client = client()?;
        let caller = acting_as(self.agent)?;
        let started = Instant::now();
        let mut left = self.wait;
        loop {
            let operation = mail::Poll {
                claim: Some(self.claim),
                limit: self.limit.map(at_least_one).transpose()?,
                wait_seconds: Some(left.min(MAX_WAIT_SECONDS)),
            };
            let (inbox, reply) = client.ask(caller.clone(), &operation)?;
            left = self.wait - started.elapsed().as_secs_f64();
            if inbox.messages.is_empty() && left > 0.0 {
                continue;
            }
            let shown = output.show(&reply, || {
                let more = inbox.more.map(|more| format!("{more} more unread."));
                inbox
                    .messages
                    .iter()
                    .map(draw_message)
                    .chain(more)
                    .reduce(|a, b| format!("{a}\n{b}"))
                    .unwrap_or("No mail.".into())
            });
            if shown.is_err() && self.claim {
                return_mail(&client, caller, inbox)?;
            }
            return shown;
        }
    }
}

/// Puts mail back that was claimed and could not be printed.
pub fn return_mail(client: &Client, caller: Caller, inbox: mail::Inbox) -> Result<()> {
    let message_ids = inbox.messages.iter().map(|it| it.message_id).collect();
    client.ask(caller, &mail::Return { message_ids }).map(drop)
}

/// The text is indented, so that it cannot pass for another message.
pub fn draw_message(view: &MessageView) -> String {
    let about = view
        .in_reply_to
        .map(|id| format!(", about {id}"))
        .unwrap_or_default();
    let failed = view
        .failed
        .map(|_| paint(RED, " failed"))
        .unwrap_or_default();
    let title = paint(
        BOLD,
        format!(
            "{} {} from {}{about}",
            view.message_id, view.kind, view.from
        ),
    );
    format!("{title}{failed}\n{}", indented(&view.text))
}

#[derive(clap::Args)]
pub struct Reply {
    #[command(flatten)]
    sender: Sender,
    /// The message to answer, such as b3
    #[arg(long, value_name = "ID")]
    message: MessageId,
    #[command(flatten)]
    body: Body,
    /// The task could not be done
    #[arg(long)]
    failed: bool,
}

impl Reply {
    pub fn run(self, output: &Output) -> Result<()> {
        let operation = mail::Reply {
            message_id: self.message,
            text: self.body.required()?,
            failed: Some(self.failed),
        };
        let (sent, reply) = ask_as(self.sender.from, &operation)?;
        output.show(&reply, || {
            format!("Sent reply {} to {}.", sent.message_id, sent.to)
        })
    }
}
