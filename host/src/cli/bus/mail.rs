//! Sending, polling and replying from a shell.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::{Sender, acting_as, ask_as};
use crate::cli::output::{BOLD, Output, RED, indented, paint};
use crate::cli::{client, read_text};
use crate::domain::{BusName, Code, MessageId, Result};
use crate::features::bus::mail::{self, MessageView};
use crate::features::bus::{MAX_TEXT_BYTES, MAX_WAIT_SECONDS};

#[derive(clap::Args)]
pub struct Body {
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Read the text from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    text_file: Option<PathBuf>,
}

impl Body {
    pub fn read(self) -> Result<Option<String>> {
        self.text_file.map_or(Ok(self.text), |file| {
            read_text(&file, MAX_TEXT_BYTES as u64).map(Some)
        })
    }

    fn required(self) -> Result<String> {
        self.read()?.ok_or_else(|| {
            Code::InvalidArgument.error("There is no text.", "Pass --text or --text-file.")
        })
    }
}

#[derive(clap::Args)]
pub struct Send {
    #[command(flatten)]
    sender: Sender,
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
        let arguments = json!({ "to": self.to, "type": self.kind, "text": self.body.required()? });
        let (sent, reply) = ask_as::<mail::Send>(self.sender.from, arguments)?;
        output.show(&reply, || {
            format!("Sent {} {} to {}.", self.kind, sent.message_id, sent.to)
        })
    }
}

#[derive(clap::Args)]
pub struct Poll {
    /// [default: CODEX_AGENT_ID, or else the operator]
    #[arg(long, value_name = "NAME")]
    agent: Option<BusName>,
    /// Take the mail, so that no one gets it again
    #[arg(long)]
    claim: bool,
    /// [default: 20]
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
        let (client, caller, started) = (client()?, acting_as(self.agent)?, Instant::now());
        let mut left = self.wait;
        loop {
            let arguments = json!({ "claim": self.claim, "limit": self.limit, "wait_seconds": left.min(MAX_WAIT_SECONDS) });
            let (inbox, reply) = client.ask::<mail::Poll>(caller.clone(), arguments)?;
            left = self.wait - started.elapsed().as_secs_f64();
            if inbox.messages.is_empty() && left > 0.0 {
                continue;
            }
            return output.show(&reply, || {
                let more = inbox.more.map(|more| format!("{more} more unread."));
                inbox
                    .messages
                    .iter()
                    .map(draw_message)
                    .chain(more)
                    .reduce(|a, b| format!("{a}\n{b}"))
                    .unwrap_or("No mail.".into())
            });
        }
    }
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
        let arguments = json!({ "message_id": self.message, "text": self.body.required()?, "failed": self.failed });
        let (sent, reply) = ask_as::<mail::Reply>(self.sender.from, arguments)?;
        output.show(&reply, || {
            format!("Sent reply {} to {}.", sent.message_id, sent.to)
        })
    }
}
