//! The files that apply together, from the most trusted to the least.

use super::file::{ADMINISTRATORS_FILE, BudgetEntry, File, Owner};
use super::{Home, RunSettings, packs};
use crate::domain::{AtLimit, Result};

pub(super) fn stack(home: &Home, user: File, project: File) -> Result<Vec<File>> {
    let files = [
        (
            Owner::Administrator,
            File::read(ADMINISTRATORS_FILE.into())?,
        ),
        (Owner::User, user),
        (Owner::Project, project),
    ];
    let mut layers = Vec::new();
    for (owner, file) in files {
        let file = File { owner, ..file };
        let packs = packs::layers_of(home, &file)?;
        layers.push(file);
        layers.extend(packs);
    }
    Ok(layers)
}

/// Puts a run's own limits and checks ahead of the user's file.
pub(super) fn add_run(layers: &mut Vec<File>, run: &RunSettings) {
    // Nobody is there to end a hold, and denials alone would not stop the spending.
    let budget = BudgetEntry {
        session: run.limits.clone(),
        at_limit: Some(AtLimit::Interrupt),
        ..BudgetEntry::default()
    };
    let layer = File {
        path: "hcx run".into(),
        owner: Owner::User,
        budget,
        checks: run.checks.clone(),
        ..File::default()
    };
    layers.insert(
        layers.partition_point(|file| file.owner == Owner::Administrator),
        layer,
    );
}
