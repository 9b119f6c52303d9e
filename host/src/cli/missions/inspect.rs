//! The commands that only look.

use std::collections::HashMap;
use std::io::IsTerminal;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::cli::sessions::list::draw_summary;
use crate::cli::sessions::local;
use crate::cli::terminal::ids;
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{
    BOLD, DIM, GREEN, Output, RED, YELLOW, excerpt, indented, paint, paragraph, print, spending,
    table, write,
};
use crate::cli::terminal::shell::ask;
use crate::domain::text::printable;
use crate::domain::{
    Code, Digest, MissionId, MissionState, Result, State, TaskId, TaskOrMission, WorkId,
};
use crate::features::admin::audit;
use crate::features::admin::audit::EventRow;
use crate::features::missions::status;
use crate::features::missions::status::{TaskRow, Tree, Trees};
use crate::features::sessions::views;

#[derive(clap::Args)]
pub struct Status {
    /// A session, a mission, or one of its tasks [default: the open missions, and the latest work here]
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: Option<WorkId>,
}

impl Status {
    pub fn run(self, output: &Output) -> Result<()> {
        let id = local::or_latest(self.id, false)?;
        let (mut trees, mut reply) = ask(&status::Status {
            mission_id: ids::mission_of(ids::planned(id, None)?)?,
        })?;
        let Some(WorkId::Session(session_id)) = id else {
            return output.show(&reply, || draw_trees(&trees, Names::in_reply(&reply)));
        };
        let (story, of_session) = ask(&views::Show { session_id })?;
        reply["session"] = of_session["session"].clone();
        trees.missions.retain(|tree| {
            self.id.is_none()
                && matches!(
                    tree.mission.state,
                    MissionState::Active | MissionState::Paused
                )
        });
        let open = trees
            .missions
            .iter()
            .map(|tree| format!("\n{}", draw_tree(tree, Names::in_reply(&reply))));
        output.show(&reply, || {
            draw_summary(&story.session) + &open.collect::<String>()
        })
    }
}

pub fn draw_trees(trees: &Trees, names: Names) -> String {
    if trees.missions.is_empty() {
        return format!(
            "No sessions or missions yet in {}.\nUse your agent as usual, or start a mission there with `$prism <mission>`.",
            printable(&trees.scope)
        );
    }
    trees
        .missions
        .iter()
        .map(|tree| draw_tree(tree, names))
        .collect::<Vec<_>>()
        .join("\n")
}

fn draw_tree(Tree { mission, tasks }: &Tree, names: Names) -> String {
    let title = paint(BOLD, format!("{} {}", mission.mission_id, mission.state));
    let mut text = format!(
        "{title}  {}\n{}\n",
        excerpt(&mission.objective, 100),
        spending(&mission.used, &mission.limit)
    );
    if let Some(limit) = &mission.usage_limit {
        let reset = limit
            .resets_at
            .as_deref()
            .map_or("Nobody said when it resets".into(), |at| {
                format!("It resets at {}", printable(at))
            });
        text += &paint(
            YELLOW,
            format!(
                "Waiting: the subscription's usage limit was reached. {reset}. No attempt or time \
                 is spent meanwhile.\n"
            ),
        );
    }
    if !mission.hooks {
        text += &paint(
            YELLOW,
            "Hooks are off: spawns are not enforced or metered. In Codex, trust them with /hooks; \
             `hcx doctor` says more.\n",
        );
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    tasks
        .iter()
        .rev()
        .for_each(|task| children.entry(task.parent_task_id).or_default().push(task));
    let mut rows = Vec::new();
    let mut unvisited = Vec::new();
    let mut below = |parent: Option<TaskId>, depth: usize| {
        children
            .remove(&parent)
            .into_iter()
            .flatten()
            .map(move |task| (task, depth))
    };
    unvisited.extend(below(None, 0));
    while let Some((task, depth)) = unvisited.pop() {
        rows.push(format!("{}{}", "  ".repeat(depth), draw_task(task, names)));
        unvisited.extend(below(Some(task.task_id), depth + 1));
    }
    if !rows.is_empty() {
        text += &table("TASK\tSTATE\tHOLDER\tMODEL\tUSED\tNOTE", rows);
    }
    if tasks.iter().any(|task| task.state == State::Committed) {
        text += &paint(DIM, "Committed means accepted. hcx makes no git commit.\n");
    }
    for task in tasks {
        if let Some(question) = &task.question {
            let id = task.task_id;
            text += &format!(
                "\n{id} asks, and `hcx answer {id} TEXT` replies:\n{}",
                indented(question)
            );
        }
    }
    text
}

pub fn draw_state(task: &TaskRow) -> String {
    let style = match task.state {
        _ if task.failed_check.is_some() || task.is_out_of_budget.is_some() => RED,
        State::Committed => GREEN,
        State::Failed | State::Blocked => RED,
        State::Pending | State::Cancelled | State::Superseded => DIM,
        _ => YELLOW,
    };
    let attempt = if task.attempt > 1 {
        format!(" (attempt {})", task.attempt)
    } else {
        String::new()
    };
    format!("{}{attempt}", paint(style, task.state))
}

pub fn draw_use(task: &TaskRow) -> String {
    let whose = if task.includes_subtasks.is_some() {
        ", with subtasks"
    } else {
        ""
    };
    spending(&task.used, &task.limit) + whose
}

fn draw_task(task: &TaskRow, names: Names) -> String {
    let actual: Vec<_> = task
        .actual_model
        .iter()
        .chain(&task.actual_effort)
        .map(String::as_str)
        .collect();
    let actual = if actual.is_empty() {
        String::new()
    } else {
        format!(", but ran on {}", actual.join(" "))
    };
    // A question is shown whole, below the table.
    let note = task.note.as_ref().filter(|_| task.question.is_none());
    let waits = task.waits.iter().map(|waits| excerpt(waits, 100));
    let remarks: Vec<_> = waits.chain(note.map(|note| excerpt(note, 60))).collect();
    [
        format!("{} {}", task.task_id, printable(&task.name)),
        draw_state(task),
        task.holder
            .as_ref()
            .map_or("-".into(), |holder| names.of(holder)),
        printable(&format!("{} {}{actual}", task.model, task.effort)),
        draw_use(task),
        remarks.join(" · "),
    ]
    .join("\t")
}

#[derive(clap::Args)]
pub struct Log {
    /// Only this mission's or this task's events
    #[arg(value_parser = ids::parse::<TaskOrMission>, conflicts_with_all = ["mission", "task"])]
    id: Option<TaskOrMission>,
    /// Only this mission's events
    #[arg(long)]
    mission: Option<MissionId>,
    /// Only this task's events
    #[arg(long, value_parser = ids::parse::<TaskId>)]
    task: Option<TaskId>,
    /// Start after this event [default: show the newest]
    #[arg(long, value_name = "SEQ")]
    after: Option<u32>,
    /// How many [default: 50]
    #[arg(long, short = 'n')]
    limit: Option<u32>,
}

impl Log {
    pub fn run(self, output: &Output) -> Result<()> {
        let (mission_id, task_id) = match self.id {
            Some(TaskOrMission::Mission(id)) => (Some(id), None),
            Some(TaskOrMission::Task(id)) => (None, Some(id)),
            None => (self.mission, self.task),
        };
        let operation = audit::Log {
            mission_id,
            task_id,
            after: self.after,
            limit: self.limit,
        };
        let (page, reply) = ask(&operation)?;
        output.show(&reply, || {
            draw_events(&page.events, Names::in_reply(&reply))
        })
    }
}

pub fn draw_events(events: &[EventRow], names: Names) -> String {
    let rows = events.iter().map(|it| {
        let subject = it
            .task_id
            .map(|id| id.to_string())
            .or(it.mission_id.map(|id| id.to_string()))
            .unwrap_or("-".into());
        let detail = it.data["text"]
            .as_str()
            .map(String::from)
            .or(it.data.get("budget").map(ToString::to_string));
        let actor = it
            .actor
            .as_ref()
            .map_or("hcx".into(), |actor| names.of(actor));
        let detail = excerpt(&detail.unwrap_or_default(), 100);
        format!(
            "{}\t{}\t{subject}\t{}\t{actor}\t{detail}",
            it.seq,
            it.at,
            printable(&it.kind)
        )
    });
    if events.is_empty() {
        "No events.".into()
    } else {
        table("SEQ\tTIME\tABOUT\tEVENT\tBY\tDETAIL", rows)
    }
}

#[derive(clap::Subcommand)]
pub enum Audit {
    /// Recompute the hash chain of every scope, and print its head
    Verify {
        /// A head printed earlier, which must still lie on its chain; may be repeated
        #[arg(long = "head", value_name = "SHA256")]
        heads: Vec<Digest>,
    },
}

impl Audit {
    pub fn run(self, output: &Output) -> Result<()> {
        let Self::Verify { heads } = self;
        let (verified, reply) = ask(&audit::Verify { heads: Some(heads) })?;
        let rows = verified.chains.iter().map(|it| {
            format!(
                "{}\t{}\t{}",
                printable(&it.scope),
                it.events,
                printable(&it.head)
            )
        });
        output.show(&reply, || {
            format!(
                "The audit log is whole.\n{}",
                table("SCOPE\tEVENTS\tHEAD", rows)
            )
        })
    }
}

#[derive(clap::Subcommand)]
pub enum Artifact {
    /// Write an artifact to stdout
    Get {
        /// Its digest, or at least the first 4 digits
        sha256: String,
    },
}

impl Artifact {
    pub fn run(self, output: &Output) -> Result<()> {
        let Self::Get { sha256 } = self;
        let sha256 = match sha256.parse() {
            Ok(whole) => whole,
            Err(_) => ask(&audit::Find { prefix: sha256 })?.0.sha256,
        };
        let content = download(sha256)?;
        match str::from_utf8(&content) {
            Ok(text) if output.json => output.show(&json!({ "sha256": sha256, "size": content.len(), "text": text }), String::new),
            Err(_) if output.json => {
                output.show(&json!({ "sha256": sha256, "size": content.len(), "base64": BASE64_STANDARD.encode(&content) }), String::new)
            }
            _ if std::io::stdout().is_terminal() => print(paragraph(&String::from_utf8_lossy(&content))),
            _ => write(std::io::stdout(), &content),
        }
    }
}

pub fn download(sha256: Digest) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut next = Some(0);
    while let Some(offset) = next {
        let (piece, _) = ask(&audit::Download { sha256, offset })?;
        let decoded = BASE64_STANDARD.decode_vec(piece.base64.unwrap_or_default(), &mut content);
        decoded.map_err(|cause| {
            Code::StorageError.error(
                format!("The artifact arrived damaged: {cause}"),
                "Try again.",
            )
        })?;
        next = piece.next_offset;
    }
    Ok(content)
}
