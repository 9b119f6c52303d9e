//! Looking at the bus from a shell.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use serde_json::json;

use super::identity::ask_as;
use super::mail::draw_message;
use crate::cli::terminal::output::{
    DIM, GREEN, Output, excerpt, indented, paint, paragraph, table,
};
use crate::config::Environment;
use crate::domain::text::join;
use crate::domain::{BusName, Code, Error, MessageId, Result};
use crate::engine::reply::Paged;
use crate::features::bus::history::{Activity, Get, Listing};
use crate::features::bus::presence::{self, Presence};

#[derive(clap::Args)]
struct Viewer {
    /// See the bus as this agent does [default: CODEX_AGENT_ID, or else all of it]
    #[arg(long, visible_alias = "from", value_name = "NAME")]
    viewer: Option<BusName>,
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    viewer: Viewer,
    /// Only this agent's workers
    #[arg(long, value_name = "NAME")]
    owner: Option<BusName>,
}

impl List {
    pub fn run(self, output: &Output) -> Result<()> {
        let (list, reply) = ask_as(
            self.viewer.viewer,
            &presence::List {
                name: None,
                owner: self.owner,
            },
        )?;
        output.show(&reply, || match list.agents.is_empty() {
            true => "No agents. Add one with `hcx bus register` or `hcx bus start-worker`.".into(),
            false => draw_agents(&list.agents),
        })
    }
}

pub fn draw_agents(agents: &[Presence]) -> String {
    let rows = agents.iter().map(|it| {
        let state = if it.online {
            paint(GREEN, "online")
        } else {
            paint(DIM, "offline")
        };
        let work = it.working_on.as_ref().map_or("-".into(), join);
        let place = it.workspace.as_ref().map(|path| path.display().to_string());
        let note = excerpt(&join(it.label.iter().chain(&place).chain(&it.ended)), 120);
        format!(
            "{}\t{state}\t{}\t{work}\t{}\t{note}",
            it.name, it.unread, it.last_seen
        )
    });
    table("AGENT\tSTATE\tUNREAD\tWORKING ON\tLAST SEEN\tNOTE", rows)
}

fn find_agent(viewer: Viewer, name: Option<BusName>) -> Result<(Presence, serde_json::Value)> {
    let (mut list, mut reply) = ask_as(viewer.viewer, &presence::List { name, owner: None })?;
    let agent = list
        .agents
        .pop()
        .ok_or_else(|| Code::NotFound.error("There is no such agent.", "See `hcx bus list`."))?;
    Ok((agent, reply["agents"][0].take()))
}

#[derive(clap::Args)]
pub struct Status {
    /// The agent to show
    #[arg(long, value_name = "NAME", required_unless_present = "task")]
    agent: Option<BusName>,
    /// A task, or any other message
    #[arg(long, value_name = "ID", conflicts_with = "agent")]
    task: Option<MessageId>,
    #[command(flatten)]
    viewer: Viewer,
}

impl Status {
    pub fn run(self, output: &Output) -> Result<()> {
        let Some(id) = self.task else {
            let (agent, reply) = find_agent(self.viewer, self.agent)?;
            return output.show(&reply, || draw_agents(&[agent]));
        };
        let (found, reply) = ask_as(
            self.viewer.viewer,
            &Get {
                message_id: id,
                offset: None,
            },
        )?;
        output.show(&reply, || {
            let Paged::Whole(found) = found else {
                return String::new();
            };
            let it = &found.message;
            let result = found
                .message
                .result
                .as_deref()
                .map(indented)
                .unwrap_or_default();
            format!(
                "{}Sent to {} at {}, and {}.\n{result}",
                draw_message(&it.view),
                it.to,
                it.sent_at,
                it.state
            )
        })
    }
}

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    viewer: Viewer,
    /// How many to list at most
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
}

impl History {
    pub fn tasks(self, output: &Output) -> Result<()> {
        let (history, reply) = ask_as(
            self.viewer.viewer,
            &Activity {
                show: Some(Listing::Tasks),
                limit: Some(self.limit),
            },
        )?;
        let rows = history.tasks.into_iter().flatten().map(|it| {
            let text = excerpt(&it.view.text, 50);
            let result = excerpt(&it.result.unwrap_or_default(), 50);
            format!(
                "{}\t{}\t{}\t{}\t{text}\t{result}",
                it.view.message_id, it.state, it.view.from, it.to
            )
        });
        output.show(&reply, || {
            table("TASK\tSTATE\tFROM\tTO\tTEXT\tRESULT", rows)
        })
    }

    pub fn events(self, output: &Output) -> Result<()> {
        let (history, reply) = ask_as(
            self.viewer.viewer,
            &Activity {
                show: Some(Listing::Events),
                limit: Some(self.limit),
            },
        )?;
        let rows = history.events.into_iter().flatten().map(|it| {
            let about = it
                .message_id
                .zip(it.to)
                .map(|(id, to)| format!("{id} to {to}"))
                .or(it.text)
                .unwrap_or_default();
            format!(
                "{}\t{}\t{}\t{}",
                it.at,
                excerpt(&it.kind, 40),
                it.agent,
                excerpt(&about, 100)
            )
        });
        output.show(&reply, || table("TIME\tEVENT\tAGENT\tDETAIL", rows))
    }
}

#[derive(clap::Args)]
pub struct Logs {
    /// The worker whose output to show
    #[arg(long, value_name = "NAME")]
    agent: BusName,
    /// Keep printing until the worker ends
    #[arg(long, short = 'f')]
    follow: bool,
    #[command(flatten)]
    viewer: Viewer,
}

impl Logs {
    pub fn run(self, output: &Output) -> Result<()> {
        let name = find_agent(self.viewer, Some(self.agent))?.0.name;
        let path = Environment::home()?.worker_file(&name, "log");
        let mut offset = 0;
        loop {
            let goes_on = self.follow
                && find_agent(Viewer { viewer: None }, Some(name.clone()))?
                    .0
                    .online;
            let mut added = Vec::new();
            let read = File::open(&path).and_then(|mut file| {
                // A shorter log is a new one.
                offset = if file.metadata()?.len() < offset {
                    0
                } else {
                    offset
                };
                file.seek(SeekFrom::Start(offset))
                    .and_then(|_| file.read_to_end(&mut added))
            });
            match read {
                Ok(bytes) => offset += bytes as u64,
                Err(_) if goes_on => {}
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                    let hint = "A worker keeps one, on the machine where it runs. An interactive one keeps none.";
                    return Code::NotFound.refuse(format!("{name} has no log here."), hint);
                }
                Err(cause) => return Err(Error::storage(&path, cause)),
            }
            let text = String::from_utf8_lossy(&added);
            if !text.is_empty() || !self.follow {
                output.show(&json!({ "agent": name, "text": text }), || paragraph(&text))?;
            }
            if !goes_on {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}
