//! `hcx budget` and `hcx release`.

use serde_json::json;

use super::history::draw_quota;
use super::limit_flags::LimitFlags;
use crate::cli::sessions::list::draw_spent;
use crate::cli::terminal::figures::ago;
use crate::cli::terminal::ids;
use crate::cli::terminal::output::{Output, excerpt, spending, table};
use crate::cli::terminal::shell::{Identity, as_operator, ask, client_despite_broken_settings};
use crate::domain::text::printable;
use crate::domain::time::seconds;
use crate::domain::{
    BudgetPatch, Code, Error, HaltAction, Period, Result, SessionId, TaskOrMission, WorkId,
};
use crate::features::inbox::show_task;
use crate::features::limits::overview::{HeldRow, LimitRow};
use crate::features::limits::{budgets, holds, overview};
use crate::features::missions::control;
use crate::features::sessions::views;

#[derive(clap::Args)]
pub struct Release {
    /// For how long, such as 90s, 30m or 2h; 0 ends a release
    #[arg(long = "for", value_name = "TIME", default_value = "15m", value_parser = seconds)]
    seconds: u32,
}

impl Release {
    pub fn run(self, output: &Output) -> Result<()> {
        let release = holds::Release {
            seconds: self.seconds,
        };
        let (it, reply) = as_operator(client_despite_broken_settings()?, |client, caller| {
            client.release(caller, &release)
        })?;
        output.show(&reply, || {
            if self.seconds == 0 {
                return "No release is in force. Limits halt threads again.".into();
            }
            format!(
                "Threads released: {}. None is held or interrupted until {}.",
                it.released, it.until
            )
        })
    }
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Budget {
    #[command(subcommand)]
    raise: Option<Raise>,
    /// A session, a mission or a task whose limits are to change; `none` clears one
    #[arg(value_parser = ids::parse::<WorkId>)]
    id: Option<WorkId>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Subcommand)]
enum Raise {
    /// Change the limits of one session; `none` clears one
    Session {
        /// Such as s12, or the start or the end of its host's id [default: this project's stopped session, or else its latest]
        id: Option<String>,
        #[command(flatten)]
        limits: LimitFlags,
    },
    /// Change the limits of today; `none` clears one
    Day(Calendar),
    /// Change the limits of this week
    Week(Calendar),
    /// Change the limits of this month
    Month(Calendar),
    /// Propose limits from your last 30 days
    Propose {
        /// Write them to your own settings
        #[arg(long)]
        accept: bool,
    },
}

#[derive(clap::Args)]
struct Calendar {
    /// On a team's server, whose [default: your own]
    #[arg(value_name = "TOKEN")]
    id: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
}

impl Budget {
    pub fn run(self, output: &Output) -> Result<()> {
        let (period, id, limits) = match self.raise {
            None if let Some(WorkId::Session(id)) = self.id => {
                (Period::Session, Some(id.to_string()), self.limits)
            }
            None => {
                let budget = self.limits.patch()?;
                return match ids::planned(self.id, None)? {
                    Some(id) => set_budget(output, id, budget),
                    None if budget.is_empty() => list(output),
                    None => Code::InvalidArgument.refuse(
                        "That does not say whose limit to change.",
                        "Name a mission, a task, `session` or `day`, as in `hcx budget m1 \
                         --tokens 5M`.",
                    ),
                };
            }
            Some(Raise::Session { id, limits }) => (Period::Session, id, limits),
            Some(Raise::Day(it)) => (Period::Day, it.id, it.limits),
            Some(Raise::Week(it)) => (Period::Week, it.id, it.limits),
            Some(Raise::Month(it)) => (Period::Month, it.id, it.limits),
            Some(Raise::Propose { accept }) => return super::proposal::run(accept, output),
        };

        let raise = overview::Raise {
            period,
            id,
            budget: limits.patch()?,
        };
        if let Some(WorkId::Session(id)) = self.id.filter(|_| raise.budget.is_empty()) {
            return show_session(id, output);
        }
        let (row, reply) = as_operator(client_despite_broken_settings()?, |client, caller| {
            client.raise(caller, &raise)
        })?;
        output.show(&reply, || draw_limits(&[row]))
    }
}

fn show_session(session_id: SessionId, output: &Output) -> Result<()> {
    let (story, _) = ask(&views::Show { session_id })?;
    let (all, _) = client_despite_broken_settings()?.limits(Identity::default().caller()?)?;
    let is_its = |row: &LimitRow| {
        row.id
            .as_deref()
            .is_some_and(|id| id.starts_with(story.session.thread.local()))
    };
    match all.limits.into_iter().find(is_its) {
        Some(row) => output.show(&json!(row), || draw_limits(&[row])),
        None => output.show(
            &json!({ "id": session_id, "limit": {}, "used": story.session.spent }),
            || format!("{session_id}: {}", draw_spent(story.session.spent)),
        ),
    }
}

/// With no change to make, it only shows the limits.
fn set_budget(output: &Output, id: TaskOrMission, budget: BudgetPatch) -> Result<()> {
    let (limit, used, reply) = match id {
        TaskOrMission::Mission(id) => {
            let (row, reply) = ask(&control::SetBudget {
                mission_id: Some(id),
                budget,
            })?;
            (row.limit, row.used, reply)
        }
        TaskOrMission::Task(task_id) => {
            let mut reply = json!({ "task_id": task_id });
            if !budget.is_empty() {
                reply = ask(&budgets::SetBudget { task_id, budget })
                    .map_err(for_a_person)?
                    .1;
            }
            let row = ask(&show_task::Show { task_id })?.0.task;
            reply["limit"] = json!(row.limit);
            reply["used"] = json!(row.used);
            (row.limit, row.used, reply)
        }
    };
    output.show(&reply, || format!("{id}: {}", spending(&used, &limit)))
}

/// The hints for a task's budget are written for its parent.
fn for_a_person(error: Error) -> Error {
    let hint = match error.code {
        Code::PolicyDenied => "First raise the limit above it, with `hcx budget` and that id.",
        Code::InvalidState => "A task that has ended needs no budget.",
        _ => return error,
    };
    Error {
        hint: hint.into(),
        ..error
    }
}

fn list(output: &Output) -> Result<()> {
    let no_limits = format!(
        "No limit is set. {} `hcx budget propose` suggests some.\n",
        super::proposal::how_to_set_one()?
    );
    let (all, reply) = client_despite_broken_settings()?.limits(Identity::default().caller()?)?;
    output.show(&reply, || {
        let mut sections = Vec::new();
        if !all.limits.is_empty() {
            sections.push(draw_limits(&all.limits));
        }
        if !all.quota.is_empty() {
            sections.push(draw_quota(&all.quota));
        }
        if sections.is_empty() {
            sections.push(no_limits.clone());
        }
        if !all.held.is_empty() {
            sections.push(draw_held(&all.held));
        }
        sections.extend(
            all.released_until
                .iter()
                .map(|until| format!("`hcx release` is in force until {until}.\n")),
        );
        sections.join("\n")
    })
}

fn draw_limits(limits: &[LimitRow]) -> String {
    let rows = limits.iter().map(|it| {
        let id = it.session_id.map(|id| id.to_string()).or(it.id.clone());
        format!(
            "{}\t{}\t{}\t{}",
            printable(&it.kind),
            printable(id.as_deref().unwrap_or("each session")),
            spending(&it.used, &it.limit) + if it.is_estimate { " (estimated)" } else { "" },
            excerpt(it.scope.as_deref().unwrap_or_default(), 60)
        )
    });
    table("LIMIT\tOF\tUSED\tPROJECT", rows)
}

fn draw_held(held: &[HeldRow]) -> String {
    let rows = held.iter().map(|it| {
        let state = match it.action {
            HaltAction::Hold => "held",
            HaltAction::Interrupt => "interrupted",
        };
        let task = it.task_id.map_or("-".into(), |id| id.to_string());
        format!(
            "{}\t{task}\t{state}\t{}\t{}",
            printable(&it.name),
            ago(&it.since),
            excerpt(&it.reason, 120)
        )
    });
    table("THREAD\tTASK\tSTATE\tSINCE\tWHY", rows)
        + "`hcx inbox` gives the command that raises each limit. `hcx release` lets all threads \
           carry on for a while.\n"
}
