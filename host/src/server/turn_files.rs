//! What `hcx ui` can do with a session's files, which no ledger has: show each turn's diff, undo it and redo it.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::history::{self, History, Request, Turn, Undone};
use crate::client::{Client, snapshots};
use crate::domain::text::{clip, some_of};
use crate::domain::{AgentId, Code, Digest, Result, SessionId};
use crate::features::sessions::views;

pub const NAME: &str = "session_files";
/// Drawing more than this makes the page slow.
const MAX_DIFF_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    session_id: SessionId,
    action: Option<Action>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Action {
    verb: Verb,
    turn: u32,
    seen: Digest,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Diff,
    Undo,
    Redo,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Files {
    /// The turns that have changed files, if those are on this machine.
    turns: Vec<TurnFiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct TurnFiles {
    turn: u32,
    is_undone: bool,
    seen: Digest,
}

fn describe(number: u32, turn: &Turn, undone: &Undone) -> TurnFiles {
    let standing = undone.standing(turn);
    let is_undone = undone.has_visited(turn)
        && standing
            .iter()
            .all(|(_, set)| set.iter().all(|(_, change)| change.is_uncertain()));
    TurnFiles {
        turn: number,
        is_undone,
        seen: Digest::of_json(json!([turn.key, standing])),
    }
}

pub fn answer(client: &Client, Question { session_id, action }: Question) -> Result<Files> {
    let (story, _) = client.ask(AgentId::Operator.into(), &views::Show { session_id })?;
    let Some(root) = story.session.worktree.as_deref().filter(|_| story.is_local) else {
        return Ok(Files::default());
    };
    let history = History::of(&client.machine.environment.home, Path::new(root));
    if action.as_ref().is_some_and(|it| it.verb != Verb::Diff) {
        history::catch_up(client, &history)?;
    }
    let (all, undone) = (
        history.turns(Some(&story.session.thread))?,
        Undone::read(&history.store, &history.store.reverts()?)?,
    );
    let mut turns = story.turns.iter().filter_map(|row| {
        Some((
            row.turn,
            all.iter()
                .find(|turn| turn.key == row.key && turn.has_worked())?,
        ))
    });
    let Some(Action {
        verb,
        turn: number,
        seen,
    }) = action
    else {
        return Ok(Files {
            turns: turns
                .map(|(number, turn)| describe(number, turn, &undone))
                .collect(),
            ..Files::default()
        });
    };
    let Some((_, turn)) =
        turns.find(|&(it, turn)| it == number && describe(it, turn, &undone).seen == seen)
    else {
        return Code::Conflict.refuse(
            format!("Turn {number} has changed since you saw it."),
            "Nothing was done. Look at it again.",
        );
    };

    let request = Request {
        session: Some(turn.session.clone()),
        turn: Some(turn.key),
        ..Request::default()
    };
    let (outcome, revert) = match verb {
        Verb::Undo => (history.undo(&request)?, history::Revert::Undo),
        Verb::Redo => (history.redo(&request)?, history::Revert::Redo),
        Verb::Diff => {
            let patch = snapshots::make_patch(
                &history.store,
                &Undone::default().changes(&history.store, [turn])?,
            )?;
            return Ok(Files {
                diff: Some(clip(&String::from_utf8_lossy(&patch.text), MAX_DIFF_BYTES)),
                ..Files::default()
            });
        }
    };
    // The files are right whether or not the ledger can be reached.
    _ = history::tell_of_revert(client, &history, turn, revert);
    let left = some_of(
        outcome
            .uncertain
            .iter()
            .chain(&outcome.yours)
            .chain(&outcome.missing),
    );
    let left = (!left.is_empty()).then(|| format!("Left alone: {left}."));
    let head = outcome
        .head
        .map(|command| format!("The turn moved HEAD. To move it back: {command}"));
    Ok(Files {
        warnings: Some(Vec::from_iter(left.into_iter().chain(head))).filter(|all| !all.is_empty()),
        ..Files::default()
    })
}
