//! `hcx show`: one task's whole story.

use serde_json::Value;

use super::inbox::draw_commands;
use super::inspect::{draw_events, draw_state, draw_trees, draw_use};
use crate::cli::changes::diff;
use crate::cli::changes::diff::draw_stat;
use crate::cli::sessions;
use crate::cli::terminal::ids;
use crate::cli::terminal::names::Names;
use crate::cli::terminal::output::{BOLD, GREEN, Output, RED, indented, paint, table};
use crate::cli::terminal::shell::ask;
use crate::domain::text::{join, printable};
use crate::domain::{CheckRun, Result, TaskId, TaskOrMission, WorkId};
use crate::features::admin::audit;
use crate::features::inbox::show_task;
use crate::features::inbox::show_task::Story;
use crate::features::missions::status;

const MAX_EVENTS: u32 = 1_000;

#[derive(clap::Args)]
pub struct Show {
    /// A session such as s12, or a task such as t3; for a mission, this is `hcx status`
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: WorkId,
    /// Only this one turn of the session
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
}

impl Show {
    pub fn run(self, output: &Output) -> Result<()> {
        let id = match self.id {
            WorkId::Session(id) => return sessions::show::show(id, self.turn, output),
            WorkId::Planned(id) => ids::planned(None, self.turn).map(|_| id)?,
        };
        match id {
            TaskOrMission::Task(id) => show_task(id, output),
            TaskOrMission::Mission(id) => {
                let (trees, reply) = ask(&status::Status {
                    mission_id: Some(id),
                })?;
                output.show(&reply, || draw_trees(&trees, Names::in_reply(&reply)))
            }
        }
    }
}

fn show_task(task_id: TaskId, output: &Output) -> Result<()> {
    diff::refresh(Some(TaskOrMission::Task(task_id)));
    let (story, mut reply) = ask(&show_task::Show { task_id })?;
    let (history, log) = ask(&audit::Log {
        mission_id: None,
        task_id: Some(task_id),
        after: None,
        limit: Some(MAX_EVENTS),
    })?;
    reply["events"] = log["events"].clone();
    for (id, name) in log["names"].as_object().into_iter().flatten() {
        reply["names"][id] = Value::clone(name);
    }
    let names = Names::in_reply(&reply);
    output.show(&reply, || {
        let mut sections = vec![draw_head(&story, names)];
        sections.extend(draw_questions(&story));
        sections.extend(draw_attempts(&story, names));
        sections.extend(draw_result(&story, names));
        sections.push(section("History", &draw_events(&history.events, names)));
        sections.extend(
            story
                .items
                .iter()
                .map(|item| section(&item.title, &draw_commands(item))),
        );
        sections.join("\n")
    })
}

/// `body` is safe to print already.
fn section(title: &str, body: &str) -> String {
    format!("{}\n{body}", paint(BOLD, printable(title)))
}

fn draw_head(story: &Story, names: Names) -> String {
    let task = &story.task;
    let title = paint(BOLD, format!("{} {}", task.task_id, printable(&task.name)));
    let waits = match &task.waits {
        Some(waits) => format!(": {}", printable(waits)),
        None if task.state == crate::domain::State::Committed => {
            ": accepted, with no git commit".into()
        }
        None => String::new(),
    };
    let mut text = format!(
        "{title}  {}{waits}\n{}",
        draw_state(task),
        indented(&story.objective)
    );
    text.extend(
        story
            .done_criteria
            .iter()
            .map(|it| indented(&format!("- {it}"))),
    );
    let facts = [
        ("Mission", story.mission_id.to_string()),
        ("Parent", join(task.parent_task_id)),
        ("Subtasks", join(&story.children)),
        ("After", join(&task.depends_on)),
        ("Replaced by", join(story.superseded_by)),
        (
            "Role",
            format!(
                "{} on {} {}, {} risk",
                task.role, task.model, task.effort, task.risk
            ),
        ),
        (
            "Holder",
            join(task.holder.as_ref().map(|holder| names.of(holder))),
        ),
        ("May write", join(&story.writes)),
        ("Checks", join(&story.checks)),
        ("Used", draw_use(task)),
        (
            "Note",
            join(
                story
                    .reason
                    .as_ref()
                    .filter(|_| story.questions.iter().all(|it| it.question != story.reason)),
            ),
        ),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    text + "\n"
        + &table(
            "",
            known.map(|(name, value)| format!("{name}\t{}", printable(value))),
        )
}

fn draw_questions(story: &Story) -> Vec<String> {
    let mut sections = Vec::new();
    for it in &story.questions {
        sections.extend(
            it.question
                .iter()
                .map(|text| section("It asked", &indented(text))),
        );
        sections.extend(
            it.answer
                .iter()
                .map(|text| section("You answered", &indented(text))),
        );
    }
    sections
}

/// A task that replaces another has the other's rejections too, so they are listed apart from the changes.
fn draw_attempts(story: &Story, names: Names) -> Vec<String> {
    let mut sections = Vec::new();
    for it in story
        .attempts
        .iter()
        .filter(|it| !it.changes.files.is_empty())
    {
        let title = format!(
            "Attempt {0} changed (hcx diff {1} --attempt {0})",
            it.attempt, story.task.task_id
        );
        let rows = draw_stat(&it.changes, false)
            .lines()
            .map(|row| format!("  {row}\n"))
            .collect::<String>();
        sections.push((it.attempt, section(&title, &rows)));
    }
    for it in &story.rejections {
        let check = it.failed_check.iter().map(draw_check).collect::<String>();
        let title = format!(
            "Attempt {} was rejected by {}",
            it.attempt,
            names.of(&it.by)
        );
        sections.push((it.attempt, section(&title, &(indented(&it.notes) + &check))));
    }
    sections.sort_by_key(|(attempt, _)| *attempt);
    sections.into_iter().map(|(_, text)| text).collect()
}

fn draw_result(story: &Story, names: Names) -> Vec<String> {
    let Some(result) = &story.result else {
        return vec![];
    };
    let mut body = indented(&result.summary);
    body.extend(
        result
            .unresolved
            .iter()
            .map(|it| indented(&format!("Unresolved: {it}"))),
    );
    body.extend(result.checks.iter().map(draw_check));
    let verdict = result.verified.iter().map(|it| {
        section(
            &format!("Approved by {}", names.of(&it.by)),
            &indented(it.notes.as_deref().unwrap_or_default()),
        )
    });
    [section(
        &format!("Result, from {}", names.of(&result.producer)),
        &body,
    )]
    .into_iter()
    .chain(verdict)
    .collect()
}

fn draw_check(run: &CheckRun) -> String {
    let outcome = if run.passed {
        paint(GREEN, "passed")
    } else {
        paint(RED, "failed")
    };
    format!(
        "  Check {} {outcome} in {} s (hcx artifact get {:.12})\n{}",
        printable(&run.name),
        run.seconds,
        run.output.to_string(),
        indented(run.tail.as_deref().unwrap_or_default())
    )
}
