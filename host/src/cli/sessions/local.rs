//! Puts what the ledger knows of a session together with the history on this machine.

use std::path::Path;

use serde_json::Value;

use crate::cli::terminal::output::{YELLOW, remark, with_progress};
use crate::cli::terminal::shell::{ask, client};
use crate::client::history::{self, History, Turn, Undone};
use crate::config::Environment;
use crate::domain::text::printable;
use crate::domain::{ChangeSet, Code, Result, SessionId, WorkId};
use crate::features::sessions::views::{self, Story, TurnRow};

/// From a sandboxed shell no snapshot can be taken, and what was recorded last is shown.
fn catch_up(root: Option<&Path>) {
    let caught_up = client().and_then(|client| {
        let history = History::of(
            &client.machine.environment.home,
            root.unwrap_or(&client.machine.project.root),
        );
        with_progress("Looking at the worktree", || {
            history::catch_up(&client, &history)
        })
    });
    if let Some(error) = caught_up
        .err()
        .filter(|error| error.code != Code::InvalidArgument)
    {
        remark(
            YELLOW,
            "warning",
            &printable(&format!(
                "This is as of the last snapshot, since none can be taken now. {}",
                error.message
            )),
        );
    }
}

pub fn catch_up_here() {
    catch_up(None);
}

/// The id that was given, or else the latest session here, if that is more recent than any mission.
pub fn or_latest(id: Option<WorkId>, prefers_changes: bool) -> Result<Option<WorkId>> {
    if id.is_some() {
        return Ok(id);
    }
    catch_up_here();
    Ok(ask(&views::Latest { prefers_changes })?
        .0
        .session_id
        .map(WorkId::Session))
}

pub struct Local {
    pub story: Story,
    pub reply: Value,
    /// None if its files are on another machine.
    pub history: Option<History>,
    pub turns: Vec<Turn>,
    pub undone: Undone,
}

impl Local {
    pub fn of(session_id: SessionId) -> Result<Self> {
        catch_up_here();
        let (story, reply) = ask(&views::Show { session_id })?;
        let root = story
            .session
            .worktree
            .as_deref()
            .filter(|_| story.is_local)
            .map(Path::new);
        let Some(root) = root else {
            return Ok(Self {
                story,
                reply,
                history: None,
                turns: vec![],
                undone: Undone::default(),
            });
        };
        if client()?.machine.project.root != root {
            catch_up(Some(root));
        }
        let history = History::of(&Environment::home()?, root);
        let turns = history.turns(Some(&story.session.thread))?;
        let undone = Undone::read(&history.store, &history.store.reverts()?)?;
        Ok(Self {
            story,
            reply,
            history: Some(history),
            turns,
            undone,
        })
    }

    pub fn row(&self, number: u32) -> Result<&TurnRow> {
        let (id, count) = (self.story.session.id, self.story.session.turns);
        let row = self.story.turns.iter().find(|row| row.turn == number);
        row.ok_or_else(|| {
            Code::NotFound.error(
                format!("{id} has no turn {number}."),
                format!("Its last is {count}. `hcx show {id}` tells each."),
            )
        })
    }

    pub fn turn(&self, row: &TurnRow) -> Option<&Turn> {
        self.turns.iter().find(|turn| turn.key == row.key)
    }

    /// Fails unless the history still has each of these turns that changed a file.
    pub fn history_of<'a>(&self, mut rows: impl Iterator<Item = &'a TurnRow>) -> Result<&History> {
        let id = self.story.session.id;
        let history = self.history.as_ref().ok_or_else(|| {
            Code::NotFound.error(
                format!("{id}'s files are on another machine."),
                "Run this where the work was done.",
            )
        })?;
        let is_off = !client()?.machine.settings.history.enabled;
        if is_off && self.turns.is_empty()
            || !history.store.exist()
            || rows.any(|row| row.files > 0 && self.turn(row).is_none())
        {
            return Code::NotFound.refuse(
                format!("hcx has no snapshots of that part of {id}."),
                "They were pruned, or history is off, or this worktree allows none. `git status` shows what has changed.",
            );
        }
        Ok(history)
    }

    /// What one turn changed, or what the whole session has changed and has not been undone.
    pub fn changes(&self, turn: Option<u32>) -> Result<(&History, ChangeSet)> {
        let Some(number) = turn else {
            let history = self.history_of(self.story.turns.iter())?;
            return Ok((history, self.undone.changes(&history.store, &self.turns)?));
        };
        let row = self.row(number)?;
        let history = self.history_of([row].into_iter())?;
        Ok((
            history,
            Undone::default().changes(&history.store, self.turn(row))?,
        ))
    }
}
