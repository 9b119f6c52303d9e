//! Tells the ledger how many files a turn has changed. It learns nothing else of the history.

use std::time::Duration;

use super::journal::{History, Refreshed};
use super::turn::Turn;
use super::undone::Undone;
use crate::client::Client;
use crate::domain::{AgentId, Result};
use crate::features::sessions::review::{Changed, Reverted};
use crate::features::sessions::turns::{Record, Recorded};

/// How long a command waits for a snapshot.
pub const COMMAND_TIME: Duration = Duration::from_secs(120);

/// Each turn comes with whether it is over. `reverts` are the numbers of the snapshots that reverts made.
pub fn tell_ledger(
    client: &Client,
    history: &History,
    reverts: &[u32],
    turns: &[(Turn, bool)],
) -> Result<Vec<Recorded>> {
    let mut recorded = Vec::new();
    if turns.is_empty() {
        return Ok(recorded);
    }
    let undone = Undone::read(&history.store, reverts)?;
    for (turn, has_ended) in turns {
        let record = Record {
            session: turn.session.clone(),
            turn: turn.key,
            has_ended: *has_ended,
            files: Undone::default().count(&history.store, [turn])?,
            files_of_session: undone.count(&history.store, &history.turns(Some(&turn.session))?)?,
        };
        recorded.push(
            client
                .ask(AgentId::Thread(turn.session.clone()).into(), &record)?
                .0,
        );
    }
    Ok(recorded)
}

/// Brings the turns that are still open up to date, before a command shows them.
pub fn catch_up(client: &Client, history: &History) -> Result<()> {
    if history.open_turns()?.is_empty() {
        return Ok(());
    }
    let Refreshed { taken, turns } = history.refresh(COMMAND_TIME)?;
    tell_ledger(client, history, taken.reverts(), &turns).map(drop)
}

/// Tells the ledger of an undo or a redo of this turn. Returns the turn's session.
pub fn tell_of_revert(
    client: &Client,
    history: &History,
    turn: &Turn,
    revert: Revert,
) -> Result<Option<crate::domain::SessionId>> {
    let is_over = history
        .open_turns()?
        .iter()
        .all(|open| open.key != turn.key);
    let (store, reverts) = (&history.store, history.store.reverts()?);
    let recorded = tell_ledger(client, history, &reverts, &[(turn.clone(), is_over)])?.pop();
    if revert != Revert::DryRun {
        let turns = history.turns(Some(&turn.session))?;
        let reverted = Reverted {
            session: turn.session.clone(),
            changes: Changed::of(&Undone::read(store, &reverts)?.changes(store, &turns)?),
            is_undo: revert == Revert::Undo,
        };
        // With broken settings nothing can be judged. The session's next turn will be.
        if let Err(error) = client.ask(AgentId::Operator.into(), &reverted) {
            tracing::debug!("{error}");
        }
    }
    Ok(recorded.map(|it| it.session_id))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Revert {
    Undo,
    Redo,
    DryRun,
}
