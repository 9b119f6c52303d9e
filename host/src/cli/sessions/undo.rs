//! `hcx undo` and `hcx redo`, and `hcx revert` for a session.

use serde_json::json;

use super::local::{self, Local};
use crate::cli::terminal::output::{Output, excerpt, table, with_progress};
use crate::cli::terminal::paths;
use crate::cli::terminal::shell::{Identity, client_despite_broken_settings};
use crate::client::Client;
use crate::client::history::{History, Outcome, Request, Revert, Turn, tell_of_revert};
use crate::domain::text::{printable, some_of};
use crate::domain::{AgentId, ChangeKind, Result, SessionId};
use crate::features::sessions::views;

const MAX_FILES_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Flags {
    /// Only these files or folders, even if someone else may have written them
    pub paths: Vec<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Overwrite later edits that conflict; that can be taken back too
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
pub struct Undo {
    #[command(flatten)]
    flags: Flags,
    /// Go back only to the turn's previous snapshot, such as the one before a `git checkout`
    #[arg(long)]
    step: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Flags {
    fn request(&self) -> Result<Request> {
        Identity::require_operator("take back a session's changes")?;
        Ok(Request {
            paths: paths::inside(&self.paths)?,
            forces: self.force,
            is_dry_run: self.dry_run,
            ..Request::default()
        })
    }

    pub fn redo(self, output: &Output) -> Result<()> {
        run(None, &self.request()?, Direction::Redo, output)
    }

    pub fn revert(
        self,
        id: SessionId,
        turn: Option<u32>,
        direction: Direction,
        output: &Output,
    ) -> Result<()> {
        let local = Local::of(id)?;
        let row = turn.map(|number| local.row(number)).transpose()?;
        let history = local.history_of(
            local
                .story
                .turns
                .iter()
                .filter(|it| row.is_none_or(|row| row.key == it.key)),
        )?;
        let request = Request {
            session: Some(local.story.session.thread.clone()),
            turn: row.map(|row| row.key),
            ..self.request()?
        };
        run(Some(history), &request, direction, output)
    }
}

impl Undo {
    pub fn run(self, output: &Output) -> Result<()> {
        run(
            None,
            &Request {
                is_one_step: self.step,
                ..self.flags.request()?
            },
            Direction::Undo,
            output,
        )
    }
}

/// Takes one turn back, and prints nothing.
pub fn quietly(client: &Client, history: &History, turn: &Turn) -> Result<Outcome> {
    let request = Request {
        session: Some(turn.session.clone()),
        turn: Some(turn.key),
        ..Request::default()
    };
    let outcome = history.undo(&request)?;
    _ = tell(client, history, &outcome, &request, Direction::Undo);
    Ok(outcome)
}

fn run(
    history: Option<&History>,
    request: &Request,
    direction: Direction,
    output: &Output,
) -> Result<()> {
    let client = client_despite_broken_settings()?;
    let here = History::of(
        &client.machine.environment.home,
        &client.machine.project.root,
    );
    let history = history.unwrap_or(&here);
    local::catch_up_here();
    let outcome = with_progress("Looking at the worktree", || match direction {
        Direction::Undo => history.undo(request),
        Direction::Redo => history.redo(request),
    })?;
    // The files are right whether or not the ledger can be reached. It only lends the turn its name.
    let names = tell(&client, history, &outcome, request, direction)
        .inspect_err(|error| tracing::debug!("{error}"))
        .ok()
        .flatten();

    let mut reply = json!(outcome);
    reply["dry_run"] = request.is_dry_run.into();
    reply["files"] = outcome.changes.paths().map(|path| path.as_str()).collect();
    if let Some(Named {
        session_id, turn, ..
    }) = &names
    {
        (reply["session_id"], reply["turn"]) = (json!(session_id), json!(turn));
    }
    output.show(&reply, || draw(&outcome, names, request, direction))
}

struct Named {
    session_id: SessionId,
    /// None if it was about several.
    turn: Option<u32>,
    prompt: Option<String>,
}

fn tell(
    client: &Client,
    history: &History,
    outcome: &Outcome,
    request: &Request,
    direction: Direction,
) -> Result<Option<Named>> {
    let Some(turn) = outcome.turns.last() else {
        return Ok(None);
    };
    let revert = match direction {
        _ if request.is_dry_run => Revert::DryRun,
        Direction::Undo => Revert::Undo,
        Direction::Redo => Revert::Redo,
    };
    let Some(session_id) = tell_of_revert(client, history, turn, revert)? else {
        return Ok(None);
    };
    let (story, _) = client.ask(AgentId::Operator.into(), &views::Show { session_id })?;
    let row = story
        .turns
        .into_iter()
        .find(|row| row.key == turn.key && outcome.turns.len() == 1);
    Ok(Some(Named {
        session_id,
        turn: row.as_ref().map(|row| row.turn),
        prompt: row.and_then(|row| row.prompt),
    }))
}

fn draw(
    outcome: &Outcome,
    named: Option<Named>,
    request: &Request,
    direction: Direction,
) -> String {
    let what = named.map_or(
        "a turn".into(),
        |Named {
             session_id,
             turn,
             prompt,
         }| {
            let turn = turn
                .map(|number| format!("turn {number} of "))
                .unwrap_or_default();
            format!(
                "{turn}{session_id}{}",
                prompt
                    .map(|text| format!(" ({})", excerpt(&text, 60)))
                    .unwrap_or_default()
            )
        },
    );
    let is_whole = request.paths.is_empty() && !request.is_one_step;
    let what = if is_whole {
        what
    } else {
        format!("part of {what}")
    };
    let count = outcome.changes.iter().count();
    let mut text = match (count, request.is_dry_run, direction) {
        (0, ..) => format!("No file was changed for {what}.\n"),
        (_, true, Direction::Undo) => format!("Would undo {what}:\n"),
        (_, true, Direction::Redo) => format!("Would redo {what}:\n"),
        (_, false, Direction::Undo) => format!("Undid {what}:\n"),
        (_, false, Direction::Redo) => format!("Redid {what}:\n"),
    };
    let rows = outcome
        .changes
        .iter()
        .take(MAX_FILES_SHOWN)
        .map(|(path, change)| {
            let done = match change.kind() {
                ChangeKind::Added => "brought back",
                ChangeKind::Changed => "restored",
                ChangeKind::Deleted => "removed",
            };
            format!("  {done}\t{}", printable(path.as_str()))
        });
    text += &table("", rows);
    let mut notes = Vec::from_iter(
        (count > MAX_FILES_SHOWN).then(|| format!("  and {} more", count - MAX_FILES_SHOWN)),
    );
    for (files, why, way) in [
        (
            some_of(&outcome.uncertain),
            "someone else may have written it at the same time",
            " Name it to undo it too.",
        ),
        (
            some_of(&outcome.yours),
            "it was saved while no tool was running",
            " Name it with --force to undo it too.",
        ),
        (
            some_of(&outcome.missing),
            "hcx has no copy of its bytes",
            "",
        ),
    ] {
        notes.extend((!files.is_empty()).then(|| format!("Left alone, as {why}: {files}.{way}")));
    }
    notes.extend(outcome.head.iter().map(|command| {
        format!("The turn moved HEAD, and hcx never writes to .git. To move it back: {command}")
    }));
    if count > 0 && !request.is_dry_run && direction == Direction::Undo {
        notes.push("`hcx redo` puts it back.".into());
    }
    text + &notes
        .iter()
        .map(|note| printable(note) + "\n")
        .collect::<String>()
}
