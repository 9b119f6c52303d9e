//! Which edits stand and which have been undone. This is worked out from the snapshots that undo and redo made, so it cannot
//! disagree with the files.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::turn::Turn;
use crate::client::snapshots::{Author, Snapshots};
use crate::domain::{Attribution, Change, ChangeSet, ProjectPath, Result};

/// An undo, less what has been redone since.
pub struct Step {
    pub number: u32,
    /// The edits that it took out, by the snapshot that found them.
    pub taken: BTreeMap<u32, Vec<ProjectPath>>,
    /// What it did to the files.
    pub changes: ChangeSet,
}

#[derive(Default)]
pub struct Undone {
    /// Oldest first.
    pub steps: Vec<Step>,
    taken: HashSet<(u32, String)>,
    /// A forced redo replaced the person's edit. What it did stands in for the turn's edit, so that an undo gives theirs back.
    replaced: HashMap<(u32, String), Change>,
    /// For the snapshot that found an edit, the latest that redid it.
    redone_at: HashMap<u32, u32>,
}

impl Undone {
    /// `reverts` are the numbers of the snapshots that reverts made.
    pub fn read(store: &Snapshots, reverts: &[u32]) -> Result<Self> {
        let mut undone = Self::default();
        for &number in reverts {
            let record = store.record(number)?;
            let mut changes = ChangeSet::default();
            record
                .all_edits()
                .for_each(|edit| changes.add(edit.path.clone(), edit.as_change(Attribution::Own)));
            match record.author {
                Some(Author::Undo(taken)) => {
                    let edits = taken.iter().flat_map(|(&found_by, paths)| {
                        paths.iter().map(move |path| (found_by, path.to_string()))
                    });
                    undone.taken.extend(edits);
                    undone.steps.push(Step {
                        number,
                        taken,
                        changes,
                    });
                }
                Some(Author::Redo {
                    of,
                    paths,
                    is_forced,
                }) => undone.redo(
                    number,
                    of,
                    &paths.iter().collect(),
                    is_forced.then_some(&changes),
                ),
                Some(Author::Mission(_)) | None => {}
            }
        }
        Ok(undone)
    }

    fn redo(
        &mut self,
        number: u32,
        of: u32,
        paths: &std::collections::BTreeSet<&ProjectPath>,
        forced: Option<&ChangeSet>,
    ) {
        let Some(step) = self.steps.iter_mut().find(|step| step.number == of) else {
            return;
        };
        let mut is_replaced = HashSet::new();
        for (&found_by, taken) in step.taken.iter_mut().rev() {
            for path in taken.extract_if(.., |path| paths.contains(path)) {
                let edit = (found_by, path.to_string());
                if let Some(change) = forced.and_then(|changes| changes.get(&path)) {
                    if !is_replaced.insert(path.to_string()) {
                        continue;
                    }
                    self.replaced.insert(edit.clone(), change.clone());
                }
                self.taken.remove(&edit);
                self.redone_at.insert(found_by, number);
            }
        }
        step.changes = step.changes.filtered(|path, _| !paths.contains(path));
        self.steps
            .retain(|step| step.number != of || !step.changes.is_empty());
    }

    /// Orders turns by when their standing edits were last made or redone, so that an undo always reverses the redo before it.
    pub fn recency(&self, turn: &Turn) -> Option<(u32, u32)> {
        let standing = self
            .standing(turn)
            .into_iter()
            .filter(|(_, set)| !set.is_empty());
        standing
            .map(|(number, _)| {
                (
                    self.redone_at.get(&number).copied().unwrap_or(number),
                    number,
                )
            })
            .max()
    }

    /// Whether an undo has been at this turn already.
    pub fn has_visited(&self, turn: &Turn) -> bool {
        self.steps.iter().any(|step| {
            step.taken
                .keys()
                .any(|number| turn.edits.contains_key(number))
        })
    }

    /// The turn's edits that have not been undone, oldest first. Those of the person are among them.
    pub fn standing(&self, turn: &Turn) -> Vec<(u32, ChangeSet)> {
        let of = |(&number, edits): (&u32, &ChangeSet)| {
            let mut standing = ChangeSet::default();
            for (path, change) in edits.iter() {
                let edit = (number, path.to_string());
                if !self.taken.contains(&edit) {
                    standing.add(
                        path.clone(),
                        self.replaced.get(&edit).unwrap_or(change).clone(),
                    );
                }
            }
            (number, standing)
        };
        turn.edits.iter().map(of).collect()
    }

    pub fn count<'a>(
        &self,
        store: &Snapshots,
        turns: impl IntoIterator<Item = &'a Turn>,
    ) -> Result<u32> {
        Ok(self.changes(store, turns)?.iter().count() as u32)
    }

    /// What these turns have changed, or may have, and has not been undone. They are given oldest first.
    pub fn changes<'a>(
        &self,
        store: &Snapshots,
        turns: impl IntoIterator<Item = &'a Turn>,
    ) -> Result<ChangeSet> {
        let edits = turns.into_iter().flat_map(|turn| self.standing(turn));
        store.net(&Vec::from_iter(edits.map(|(_, edits)| {
            edits.filtered(|_, it| it.attribution != Attribution::Shared)
        })))
    }
}
