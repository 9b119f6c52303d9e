//! Makes and merges private copies for the ledger.

use std::time::Duration;

use crate::client::copies;
use crate::client::machine::Machine;
use crate::domain::{Result, Workplace, around_copy};
use crate::protocol::queries::{Conflicts, Land, MakeCopy, UpdateCopy};

pub fn make(query: &MakeCopy, machine: &Machine) -> Result<()> {
    machine.require_own(&query.original)?;
    machine.require_own(&Workplace {
        root: around_copy(&query.copy.root)
            .unwrap_or(&query.copy.root)
            .into(),
        ..query.copy.clone()
    })?;
    copies::make(
        machine,
        &query.original.root,
        &query.copy.root,
        Duration::from_secs(query.wait_seconds.into()),
    )
}

pub fn update(UpdateCopy(merging): &UpdateCopy, machine: &Machine) -> Result<Conflicts> {
    let (original, copy) = (
        machine.snapshots(&merging.original)?,
        machine.snapshots(&merging.copy)?,
    );
    let updated = copy
        .store
        .update_from(&original.store, copy.key, Some(merging.task))?;
    Ok(Conflicts {
        files: updated.conflicts,
        are_new: updated.has_new_conflicts,
    })
}

pub fn land(
    Land {
        merging,
        changes,
        is_checked,
        accepted,
    }: &Land,
    machine: &Machine,
) -> Result<bool> {
    let (original, copy) = (
        machine.snapshots(&merging.original)?,
        machine.snapshots(&merging.copy)?,
    );
    copy.store.land_in(
        &original.store,
        changes,
        *is_checked,
        accepted,
        original.key,
        Some(merging.task),
    )
}
