//! What the ledger keeps about changes: one record for each worktree of a mission, and one for each task.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    AgentId, Attribution, Change, ChangeSet, Digest, Edit, FileVersion, MissionId, Phase,
    ProjectPath, TaskId, Timestamp, TokenName, Workplace,
};

/// Names the snapshots that one mission takes of one worktree. They are kept on that worktree's machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub workplace: Workplace,
    pub mission: MissionId,
    /// Tells the mission from one with the same number in another ledger.
    pub key: Digest,
}

/// A change set as a patch, in the artifact store.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// The digest of the change set that it shows.
    pub of: Digest,
    pub artifact: Digest,
    /// The lines added to and removed from each text file.
    pub lines: BTreeMap<ProjectPath, (u32, u32)>,
}

impl Diff {
    /// Whether `diff` shows these changes. No changes need no diff.
    pub fn is_current(diff: Option<&Self>, changes: &ChangeSet) -> bool {
        diff.map_or(changes.is_empty(), |diff| diff.of == changes.digest())
    }
}

/// A change that someone has agreed to. It covers only the version that they saw.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    pub version: Option<FileVersion>,
    pub by: AgentId,
}

pub type Acceptances = BTreeMap<ProjectPath, Acceptance>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Presence {
    pub phase: Phase,
    /// The snapshot that should have marked the start of this phase failed.
    pub began_unseen: bool,
}

/// One worktree, over the life of one mission.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeRecord {
    pub series: Series,
    /// On a team's server, the token that named this worktree.
    pub token: Option<TokenName>,
    /// Whether it is a task's private copy, which is no part of the mission's result.
    #[serde(default)]
    pub is_copy: bool,
    /// Why its latest snapshot failed, until one succeeds.
    #[serde(alias = "unwatched")]
    pub failure: Option<String>,
    /// When the latest snapshot that the ledger has seen was taken, or else when the first was tried.
    pub seen_at: Option<Timestamp>,
    /// The client draws this when it starts the series, and it is empty until then. A different one means that the
    /// snapshots were lost.
    pub origin: String,
    /// The number of the latest snapshot that the ledger has seen.
    pub latest: u32,
    /// The number of the latest snapshot that showed anything but by-products.
    pub edited_at: u32,
    /// The same, among the snapshots taken while no check was running.
    pub edited_outside_checks_at: u32,
    /// All that has changed since the first snapshot.
    pub changes: ChangeSet,
    /// The files that checks have left behind.
    pub by_products: BTreeSet<ProjectPath>,
    /// The tasks that were under way here at the latest snapshot.
    pub present: BTreeMap<TaskId, Presence>,
    /// What the operator has accepted. It holds for every task, and at the close.
    pub accepted: Acceptances,
    /// The versions that came of requests which the person approved. No policy need ask about them again.
    #[serde(default)]
    pub approved: Acceptances,
    /// For each check, the digest of [`Self::net`] when it last passed.
    pub passed: BTreeMap<String, Digest>,
    /// Counts the failed runs of the checks at the close, so that the next close runs them again.
    pub closing_runs: u32,
    pub diff: Option<Diff>,
}

impl TreeRecord {
    pub fn new(series: Series, token: Option<TokenName>) -> Self {
        Self {
            series,
            token,
            is_copy: false,
            failure: None,
            seen_at: None,
            origin: String::new(),
            latest: 0,
            edited_at: 0,
            edited_outside_checks_at: 0,
            changes: ChangeSet::default(),
            by_products: BTreeSet::new(),
            present: BTreeMap::new(),
            accepted: Acceptances::new(),
            approved: Acceptances::new(),
            passed: BTreeMap::new(),
            closing_runs: 0,
            diff: None,
        }
    }

    /// Whether any snapshot of it has been taken.
    pub fn has_snapshots(&self) -> bool {
        !self.origin.is_empty()
    }

    /// Notes that the person has approved the versions that these changes lead to.
    pub fn approve(&mut self, changes: &ChangeSet) {
        for (path, change) in changes.iter() {
            self.approved.insert(
                path.clone(),
                Acceptance {
                    version: change.after.clone(),
                    by: AgentId::Operator,
                },
            );
        }
    }

    /// The changes at or under the paths that someone named. Each is from the worktree's root, or absolute.
    pub fn named(&self, changes: &ChangeSet, paths: &[String]) -> ChangeSet {
        let root = &self.series.workplace.root;
        let prefixes: Vec<_> = paths
            .iter()
            .filter_map(|path| ProjectPath::within(root, &root.join(path)))
            .collect();
        // Naming the root would cover everything, unseen.
        changes.filtered(|path, _| {
            prefixes
                .iter()
                .any(|prefix| prefix.as_str() != "." && prefix.contains(path))
        })
    }

    /// What the mission has changed here.
    pub fn net(&self) -> ChangeSet {
        self.changes
            .filtered(|path, _| !self.by_products.contains(path))
    }

    /// The part of a task's changes that still stands: not put back by anyone since, and no by-product.
    pub fn standing(&self, changes: &ChangeSet) -> ChangeSet {
        changes.filtered(|path, change| {
            !self.is_put_back(path, change) && !self.by_products.contains(path)
        })
    }

    fn is_put_back(&self, path: &ProjectPath, change: &Change) -> bool {
        self.changes
            .get(path)
            .is_some_and(|now| now.after == change.before)
    }

    /// Notes that checks which started at this snapshot have passed. That vouches for the tree as it is now only if
    /// nobody has edited it since.
    pub fn note_pass<'a>(&mut self, checks: impl IntoIterator<Item = &'a String>, started_at: u32) {
        if self.edited_at <= started_at {
            let digest = self.net().digest();
            self.passed
                .extend(checks.into_iter().map(|name| (name.clone(), digest)));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub workplace: Workplace,
    /// From its start until its submission, or until its worker lost the task.
    pub changes: ChangeSet,
    /// From its submission until its review.
    pub late: ChangeSet,
    #[serde(default)]
    pub diff: Option<Diff>,
}

impl Attempt {
    pub fn all_changes(&self) -> ChangeSet {
        ChangeSet::sum([&self.changes, &self.late])
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskChanges {
    /// What the tasks that this one replaces have left behind.
    pub inherited: ChangeSet,
    pub attempts: Vec<Attempt>,
    /// What a review sees: all attempts together, less what has been put back. It stays as it is once the task has ended.
    pub net: ChangeSet,
    /// For a task with a workspace, what changed in the main tree meanwhile.
    pub in_main_tree: ChangeSet,
    /// The number of the latest snapshot that showed an edit for it while no check was running.
    pub edited_at: u32,
    /// The number of the latest snapshot that showed an edit for it while it was running.
    pub worked_at: u32,
    /// The digest of `net` when its checks passed.
    pub checked: Option<Digest>,
    /// What its parent has accepted.
    pub accepted: Acceptances,
    /// Whether its producer was told to put something back, and so may submit once more.
    pub may_amend: bool,
    pub diff: Option<Diff>,
    /// What reverts have done to the files, until that is undone.
    pub reverted: ChangeSet,
    /// The same in the main tree, for a task with a workspace.
    pub reverted_in_main_tree: ChangeSet,
    /// Its work as it was last submitted, by which a review can tell that some of it has been wiped out since.
    pub submitted: ChangeSet,
    /// Whether others' changes have come into its private copy since its checks passed.
    pub needs_recheck: bool,
    /// Later versions of those files that were found to lack its change.
    pub overwritten: BTreeMap<ProjectPath, FileVersion>,
}

impl TaskChanges {
    /// Where its latest attempt was made.
    pub fn workplace(&self) -> Option<&Workplace> {
        self.attempts.last().map(|attempt| &attempt.workplace)
    }

    /// An attempt in another worktree left nothing in the one that is reviewed.
    fn attempts_here(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts
            .iter()
            .filter(|attempt| Some(&attempt.workplace) == self.workplace())
    }

    pub fn recompute_net(&mut self, tree: &TreeRecord) {
        let sets = self
            .attempts_here()
            .flat_map(|attempt| [&attempt.changes, &attempt.late]);
        self.net = tree.standing(&ChangeSet::sum([&self.inherited].into_iter().chain(sets)));
    }

    /// Takes in a [`Merge::Update`](crate::domain::Merge), so that `net` is what it would now add to its parent's tree.
    pub fn rebase(
        &mut self,
        tree: &TreeRecord,
        bases: &BTreeMap<ProjectPath, Option<FileVersion>>,
        edits: &[Edit],
    ) {
        self.recompute_net(tree);
        let was_checked = self.checked == Some(self.net.digest());
        let mut rebased = ChangeSet::default();
        for (path, change) in self.net.iter() {
            let Some(base) = bases.get(path) else {
                continue;
            };
            let merged = edits
                .iter()
                .find(|edit| edit.path == *path)
                .map_or(&change.after, |edit| &edit.after);
            rebased.add(
                path.clone(),
                Change {
                    before: base.clone(),
                    after: merged.clone(),
                    ..*change
                },
            );
        }
        // The earlier versions of these files are no longer in any tree's past.
        let others = |changes: &ChangeSet| changes.filtered(|path, _| !bases.contains_key(path));
        self.inherited = others(&self.inherited);
        for attempt in &mut self.attempts {
            (attempt.changes, attempt.late) = (others(&attempt.changes), others(&attempt.late));
        }
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.changes = ChangeSet::sum([&attempt.changes, &rebased]);
        }
        self.submitted = ChangeSet::sum([&others(&self.submitted), &rebased]);
        (self.needs_recheck, self.edited_at) = (true, tree.latest);
        self.recompute_net(tree);
        self.checked = was_checked.then(|| self.net.digest()).or(self.checked);
    }

    /// From now on its changes are those that have landed in `tree`, where they can be reverted like any others.
    pub fn land(&mut self, tree: &TreeRecord, landed: ChangeSet) {
        let number = self.attempts.last().map_or(1, |attempt| attempt.number);
        let diff = self.attempts.pop().and_then(|attempt| attempt.diff);
        self.attempts.push(Attempt {
            number,
            workplace: tree.series.workplace.clone(),
            changes: landed.clone(),
            late: ChangeSet::default(),
            diff,
        });
        (self.inherited, self.reverted) = Default::default();
        (self.checked, self.worked_at, self.needs_recheck) =
            (Some(landed.digest()), tree.latest, false);
        (self.submitted, self.net) = (landed.clone(), landed);
    }

    /// What its workers surely did themselves. A later edit by someone else does not make that any less so.
    pub fn own(&self) -> ChangeSet {
        let worked = ChangeSet::sum(self.attempts_here().map(|attempt| &attempt.changes));
        worked.filtered(|path, change| !change.is_uncertain() && self.net.get(path).is_some())
    }

    /// Takes over the changes of a task that this one replaces. Those that the other had the right to make are
    /// reviewed, but are not held against this one's `writes`.
    pub fn inherit(&mut self, replaced: &Self) {
        for (path, change) in replaced.net.iter() {
            let attribution = if change.attribution == Attribution::Own {
                Attribution::Shared
            } else {
                change.attribution
            };
            self.inherited.add(
                path.clone(),
                Change {
                    attribution,
                    ..change.clone()
                },
            );
        }
    }

    /// What reverts of this task have done in one of its worktrees.
    pub fn reverted_in(&mut self, workplace: &Workplace) -> &mut ChangeSet {
        if self.workplace() == Some(workplace) {
            &mut self.reverted
        } else {
            &mut self.reverted_in_main_tree
        }
    }

    /// The part of its submitted work that is gone, as the changes that lead from that work to the files as they are now.
    /// What hcx took out on request does not count, nor a file that someone has accepted as it is.
    pub fn wiped_out(&self, tree: &TreeRecord) -> ChangeSet {
        let mut wiped = ChangeSet::default();
        for (path, change) in self.submitted.iter() {
            let Some(now) = tree.changes.get(path).map(|whole| &whole.after) else {
                continue;
            };
            let is_deleted = now.is_none() && change.after.is_some();
            let is_gone = *now == change.before
                || is_deleted
                || now.is_some() && self.overwritten.get(path) == now.as_ref();
            let is_accepted =
                |all: &Acceptances| all.get(path).is_some_and(|it| it.version == *now);
            if is_gone
                && self.reverted.get(path).is_none()
                && !is_accepted(&self.accepted)
                && !is_accepted(&tree.accepted)
            {
                wiped.add(
                    path.clone(),
                    Change {
                        before: change.after.clone(),
                        after: now.clone(),
                        ..*change
                    },
                );
            }
        }
        wiped
    }

    /// What it had changed by its latest submission. An edit since then may be the person's.
    pub fn until_submission(&self) -> ChangeSet {
        let mut sets: Vec<_> = self
            .attempts_here()
            .flat_map(|attempt| [&attempt.changes, &attempt.late])
            .collect();
        sets.pop();
        ChangeSet::sum([&self.inherited].into_iter().chain(sets))
            .filtered(|path, _| self.net.get(path).is_some())
    }

    pub fn has_current_diff(&self) -> bool {
        Diff::is_current(self.diff.as_ref(), &self.net)
    }

    /// Each change set that has a diff of record in the worktree of the latest attempt, with the place for that diff.
    pub fn diffs_mut(&mut self) -> impl Iterator<Item = (ChangeSet, &mut Option<Diff>)> {
        let workplace = self.workplace().cloned();
        let attempts = self
            .attempts
            .iter_mut()
            .filter(move |attempt| Some(&attempt.workplace) == workplace.as_ref());
        attempts
            .map(|attempt| (attempt.all_changes(), &mut attempt.diff))
            .chain([(self.net.clone(), &mut self.diff)])
    }
}
