//! Answers each [`ClientQuery`] on this machine. None of this runs under the ledger's write lock.

pub mod checks;
mod copies;
mod files;
pub mod fingerprint;
mod snapshots;
mod threads;
mod workers;
mod worktree;

use serde_json::{Value, json, to_value};

use super::effects;
use super::machine::Machine;
use crate::domain::Result;
use crate::hosts;
use crate::protocol::queries::ClientQuery;
use crate::protocol::{ClientEffect, ClientSide};

impl ClientSide for Machine {
    fn answer(&self, query: &ClientQuery) -> Result<Value> {
        Ok(match query {
            ClientQuery::Locate(query) => json!(files::locate_prefixes(query, self)?),
            ClientQuery::StoreFiles(query) => json!(files::store(query, self)?),
            ClientQuery::Refresh(query) => json!(files::refresh(query, self)?),
            ClientQuery::Fingerprint(query) => json!(fingerprint::digest(query, self)?),
            ClientQuery::RunChecks(query) => json!(checks::run(query, self)?),
            ClientQuery::Join(query) => to_value(threads::join(query, self)?)?,
            ClientQuery::FindOrigin(query) => {
                json!(hosts::of(query.host).origin(&query.transcript))
            }
            ClientQuery::MeasureTranscript(query) => {
                to_value(hosts::of(query.host).meter_from_now(&query.transcript))?
            }
            ClientQuery::ReadTranscripts(query) => json!(threads::read_transcripts(query)),
            ClientQuery::FindWorkspace(query) => to_value(workers::find_workspace(query, self)?)?,
            ClientQuery::Launch(query) => json!(workers::launch(query, self)?),
            ClientQuery::StillThere(_) => Value::Null,
            ClientQuery::FindOwnScope(_) => json!(self.project.own_scope().0),
            ClientQuery::ReadWorktree(_) => json!(worktree::read(&self.project.root)),
            ClientQuery::CompareWorktree(query) => json!(worktree::compare(query, self)?),
            ClientQuery::Observe(query) => json!(snapshots::observe(query, self)),
            ClientQuery::FindMissing(query) => json!(snapshots::find_missing(query, self)?),
            ClientQuery::MakeCopy(query) => json!(copies::make(query, self)),
            ClientQuery::UpdateCopy(query) => json!(copies::update(query, self)?),
            ClientQuery::Land(query) => json!(copies::land(query, self)),
            ClientQuery::TakeOut(query) => json!(snapshots::take_out(query, self)?),
            ClientQuery::MakeDiffs(query) => json!(snapshots::make_diffs(query, self)),
            ClientQuery::LocateWorkspaces(query) => {
                to_value(snapshots::locate_workspaces(query, self)?)?
            }
        })
    }

    fn apply(&self, effect: &ClientEffect) -> Result<()> {
        effects::apply(effect, self)
    }
}
