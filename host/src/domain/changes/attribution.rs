//! Decides which tasks answer for an edit. A snapshot shows what changed and never who changed it, so this goes by who
//! was at work and what they might edit.

use serde::{Deserialize, Serialize};

use crate::domain::{Attribution, Coverage, Edit, ProjectPath, State, Suspect, TaskId, WriteScope};

/// The part of a task's life in which edits may be its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    Submitted,
    Checked,
}

impl Phase {
    pub fn of(state: State) -> Option<Self> {
        match state {
            State::Leased | State::Running | State::Blocked => Some(Self::Running),
            State::Candidate => Some(Self::Submitted),
            State::Checked | State::Verified => Some(Self::Checked),
            _ => None,
        }
    }
}

/// A task that was under way in a worktree between two snapshots.
pub struct Party {
    pub task: TaskId,
    pub ancestors: Vec<TaskId>,
    /// None if it may edit nothing in this worktree.
    pub scope: Option<WriteScope>,
    pub phase: Phase,
    /// False if it started or stopped at some moment between the snapshots.
    pub ran_throughout: bool,
    /// The folder that its sandbox keeps it from writing, so that an edit there is the person's.
    pub guarded_folder: &'static str,
}

impl Party {
    pub fn coverage(&self, path: &ProjectPath) -> Coverage {
        self.scope
            .as_ref()
            .map_or(Coverage::Outside, |scope| scope.coverage(path))
    }

    /// A parent answers for its children's edits, and a child cannot hide behind its parent's wider scope. So only a
    /// task on another branch of the tree can account for an edit.
    fn is_rival_of(&self, other: &Self) -> bool {
        self.phase == Phase::Running
            && self.task != other.task
            && !self.ancestors.contains(&other.task)
            && !other.ancestors.contains(&self.task)
    }

    /// None if the edit is no concern of this task's.
    pub fn attribution(&self, edit: &Edit, parties: &[Self]) -> Option<Attribution> {
        let rivals = parties.iter().filter(|other| other.is_rival_of(self));
        let rivals_coverage = rivals
            .map(|rival| rival.coverage(&edit.path))
            .max()
            .unwrap_or(Coverage::Outside);
        let has_innocent_cause = edit.suspect == Some(Suspect::Check)
            || edit
                .path
                .as_str()
                .split_once('/')
                .is_some_and(|(top, _)| top == self.guarded_folder);
        let was_alone = self.phase == Phase::Running
            && self.ran_throughout
            && edit.suspect != Some(Suspect::Git);
        match (self.coverage(&edit.path), rivals_coverage) {
            (Coverage::Outside | Coverage::Unrestricted, Coverage::Named) => None,
            (_, Coverage::Named | Coverage::Unrestricted) => Some(Attribution::Shared),
            (Coverage::Outside, _) if has_innocent_cause => Some(Attribution::Shared),
            (Coverage::Outside, _) => Some(Attribution::Uncertain),
            _ if was_alone => Some(Attribution::Own),
            _ => Some(Attribution::Shared),
        }
    }
}

/// Whether a check made the edit, as it would a cache or a report. While any worker runs, that cannot be told.
pub fn is_by_product(edit: &Edit, parties: &[Party]) -> bool {
    let is_someones_work = edit.before.is_some()
        && parties
            .iter()
            .any(|party| party.coverage(&edit.path) != Coverage::Outside);
    edit.suspect == Some(Suspect::Check)
        && !is_someones_work
        && parties.iter().all(|party| party.phase != Phase::Running)
}

#[cfg(test)]
mod tests {
    use Attribution::*;
    use Phase::*;

    use super::*;

    fn path(text: &str) -> ProjectPath {
        text.to_owned().try_into().unwrap()
    }

    fn party(task: u32, parent: Option<u32>, writes: &[&str], phase: Phase) -> Party {
        let prefixes: Vec<_> = writes.iter().map(|it| path(it)).collect();
        let scope = Some(WriteScope::new(&prefixes, &[]).unwrap());
        Party {
            guarded_folder: ".codex",
            task: TaskId(task),
            ancestors: parent.map(TaskId).into_iter().collect(),
            scope,
            phase,
            ran_throughout: true,
        }
    }

    #[test]
    fn an_edit_goes_to_whoever_could_have_made_it() {
        // The task that is asked about is t2, a child of t1, and writes `a`.
        for (other, file, suspect, expected) in [
            (party(3, None, &["b"], Running), "a/x", None, Some(Own)),
            (
                party(3, None, &["b"], Running),
                "a/x",
                Some(Suspect::Git),
                Some(Shared),
            ),
            (party(3, None, &["b"], Running), "b/x", None, None),
            (party(3, None, &["b"], Running), "c", None, Some(Uncertain)),
            (
                party(3, None, &["b"], Running),
                "c",
                Some(Suspect::Check),
                Some(Shared),
            ),
            (
                party(3, None, &["b"], Submitted),
                "b/x",
                None,
                Some(Uncertain),
            ),
            (party(3, None, &["a"], Running), "a/x", None, Some(Shared)),
            (party(3, None, &[], Running), "c", None, Some(Shared)),
            (party(1, None, &["a", "b"], Running), "a/x", None, Some(Own)),
            (
                party(1, None, &["a", "b"], Running),
                "b/x",
                None,
                Some(Uncertain),
            ),
            (party(3, Some(2), &["a/x"], Running), "a/x", None, Some(Own)),
        ] {
            let parties = [party(2, Some(1), &["a"], Running), other];
            let edit = Edit {
                path: path(file),
                before: None,
                after: None,
                suspect,
                is_private: false,
            };
            assert_eq!(
                parties[0].attribution(&edit, &parties),
                expected,
                "{file} beside {}",
                parties[1].task
            );
        }
    }
}
