//! Takes turns back, and puts them back again.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::journal::{History, Refreshed};
use super::turn::Turn;
use super::undone::Undone;
use crate::client::snapshots::{Author, Locked, Plan, Purpose, REVERT_TIME, Taken};
use crate::client::thread_record::ThreadRecord;
use crate::domain::{Attribution, ChangeSet, Code, ProjectPath, Result, ThreadId, TurnKey, text};

#[derive(Clone, Default)]
pub struct Request {
    /// With a session, all of its turns are taken back at once, or else the one that `turn` names.
    pub session: Option<ThreadId>,
    pub turn: Option<TurnKey>,
    /// If any are given, only the edits at or under these, uncertain ones included.
    pub paths: Vec<ProjectPath>,
    /// Only as far back as the snapshot before.
    pub is_one_step: bool,
    pub forces: bool,
    pub is_dry_run: bool,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    /// The turns that it was about, oldest first.
    #[serde(skip)]
    pub turns: Vec<Turn>,
    /// What it did to the files.
    #[serde(skip)]
    pub changes: ChangeSet,
    /// The files that it left, because someone else may have written them at the same time.
    pub uncertain: BTreeSet<ProjectPath>,
    /// Those that it left because they were saved while no tool was running.
    pub yours: BTreeSet<ProjectPath>,
    /// Those whose bytes hcx does not have.
    pub missing: Vec<ProjectPath>,
    /// The command that takes HEAD back too.
    pub head: Option<String>,
}

/// Edits by the snapshot that found them.
type Edits = Vec<(u32, ChangeSet)>;

fn sets_of(edits: &Edits) -> Vec<ChangeSet> {
    edits.iter().map(|(_, set)| set.clone()).collect()
}

impl Request {
    fn is_named(&self, path: &ProjectPath) -> bool {
        path.is_in_any(&self.paths)
    }

    fn covers(&self, path: &ProjectPath) -> bool {
        self.paths.is_empty() || self.is_named(path)
    }

    fn concerns(&self, turn: &Turn) -> bool {
        self.session
            .as_ref()
            .is_none_or(|it| it.local() == turn.session.local())
            && self.turn.is_none_or(|key| key == turn.key)
    }

    /// The edits to take out. What is left is noted on `outcome`.
    fn choose(&self, standing: Edits, outcome: &mut Outcome) -> Edits {
        let agents: Vec<_> = standing
            .iter()
            .map(|(_, set)| set.filtered(|_, it| it.attribution != Attribution::Shared))
            .collect();
        let agents = ChangeSet::sum(&agents);
        let mut chosen = Edits::new();
        for (number, set) in standing {
            let taken = set.filtered(|path, change| match change.attribution {
                Attribution::Own => self.covers(path),
                Attribution::Uncertain => self.is_named(path),
                // The person may have saved over the agent's edit before any snapshot saw it.
                Attribution::Shared => {
                    self.forces && self.is_named(path) && agents.get(path).is_none()
                }
            });
            let taken = taken.with_whole_moves(&set);
            for (path, change) in set
                .iter()
                .filter(|(path, _)| self.covers(path) && taken.get(path).is_none())
            {
                match change.attribution {
                    Attribution::Shared if agents.get(path).is_some() => {}
                    Attribution::Shared => _ = outcome.yours.insert(path.clone()),
                    _ => _ = outcome.uncertain.insert(path.clone()),
                }
            }
            chosen.extend((!taken.is_empty()).then_some((number, taken)));
        }
        // A file that the turn made and then destroyed shows no change in all. Whoever names it wants its last version.
        let wants_last = !self.paths.is_empty() && ChangeSet::sum(&sets_of(&chosen)).is_empty();
        if self.is_one_step || wants_last {
            chosen.drain(..chosen.len().saturating_sub(1));
        }
        chosen
    }
}

fn require_no_conflict(plan: &Plan) -> Result<()> {
    if plan.conflicts.is_empty() {
        return Ok(());
    }
    Code::Conflict.refuse(
        format!("Later edits conflict with this in {}.", text::some_of(&plan.conflicts)),
        "Nothing was touched. Name the other files, or add --force to overwrite those edits, which can itself be taken back.",
    )
}

impl History {
    /// A turn may be under way, as when it waits at a limit, but not one of its tools.
    fn begin_revert(&self, request: &Request) -> Result<(Locked<'_>, Refreshed, Undone)> {
        if !self.store.exist() {
            return Code::NotFound.refuse(
                "hcx has no history of this worktree.",
                "It begins with the next session. `hcx doctor` checks the hooks.",
            );
        }
        let mut locked = self.store.lock(REVERT_TIME)?;
        let refreshed = self.refresh_locked(&mut locked, Purpose::Turn)?;
        let is_busy = |turn: &Turn| {
            turn.is_host_alive() == Some(true)
                && turn
                    .tool_runs()
                    .iter()
                    .any(|run| run.to.is_none() && !run.is_background)
        };
        if !request.forces && !request.is_dry_run && self.open_turns()?.iter().any(is_busy) {
            return Code::InvalidState.refuse(
                "An agent is running a tool here, and may still be editing.",
                "Interrupt it, or wait for it.",
            );
        }
        let undone = Undone::read(&self.store, refreshed.taken.reverts())?;
        Ok((locked, refreshed, undone))
    }

    pub fn undo(&self, request: &Request) -> Result<Outcome> {
        let (locked, Refreshed { taken: now, .. }, undone) = self.begin_revert(request)?;
        let mut turns = self.turns(request.session.as_ref())?;
        turns.retain(|turn| {
            request.concerns(turn) && (turn.has_worked() || !request.paths.is_empty())
        });
        turns.sort_by_cached_key(|turn| undone.recency(turn));

        let mut taken = BTreeMap::<u32, Vec<ProjectPath>>::new();
        for group in turns.rchunks(if request.session.is_some() {
            usize::MAX
        } else {
            1
        }) {
            let mut outcome = Outcome::default();
            let mut standing: Edits = group
                .iter()
                .flat_map(|turn| undone.standing(turn))
                .collect();
            standing.sort_by_key(|(number, _)| *number);
            let chosen = request.choose(standing, &mut outcome);
            let plan = locked.plan(&now, &sets_of(&chosen), request.forces)?;
            require_no_conflict(&plan)?;
            let is_left = !outcome.uncertain.is_empty()
                || !plan.missing.is_empty()
                || !request.paths.is_empty() && !outcome.yours.is_empty();
            let is_news = is_left
                && (!request.paths.is_empty()
                    || request.session.is_some()
                    || !undone.has_visited(&group[0]));
            let is_the_one = !plan.changes.is_empty() || is_news;
            // A turn that the person has put back by hand goes with the one before it, and is not in the way later.
            if is_the_one || !ChangeSet::sum(&sets_of(&chosen)).is_empty() {
                for (number, set) in &chosen {
                    taken.entry(*number).or_default().extend(
                        set.paths()
                            .filter(|path| !plan.missing.contains(path))
                            .cloned(),
                    );
                }
            }
            if is_the_one {
                // The next undo goes further, even if this one had to leave everything.
                group
                    .iter()
                    .filter_map(|turn| turn.edits.keys().next())
                    .for_each(|&number| _ = taken.entry(number).or_default());
                let head = group
                    .iter()
                    .rev()
                    .find_map(|turn| turn.way_back_from(&now.head()));
                let outcome = Outcome {
                    turns: group.into(),
                    changes: plan.changes,
                    missing: plan.missing,
                    head,
                    ..outcome
                };
                return self.carry_out(request, &locked, now, outcome, Author::Undo(taken));
            }
        }
        let place = if request.paths.is_empty() {
            String::new()
        } else {
            format!(" at {}", text::some_of(&request.paths))
        };
        Code::NotFound.refuse(
            format!("There is nothing to undo{place}."),
            "`hcx sessions` lists the sessions, and what each has changed.",
        )
    }

    pub fn redo(&self, request: &Request) -> Result<Outcome> {
        let (locked, Refreshed { taken: now, .. }, undone) = self.begin_revert(request)?;
        let mut turns = self.turns(request.session.as_ref())?;
        turns.retain(|turn| request.concerns(turn));
        for step in undone.steps.iter().rev() {
            let changes = step
                .changes
                .filtered(|path, _| request.covers(path))
                .with_whole_moves(&step.changes);
            let was_taken = |turn: &&Turn| {
                turn.edits
                    .keys()
                    .any(|number| step.taken.contains_key(number))
            };
            let turns: Vec<_> = turns.iter().filter(was_taken).cloned().collect();
            if changes.is_empty() || turns.is_empty() && request.session.is_some() {
                continue;
            }
            let plan = locked.plan(&now, std::slice::from_ref(&changes), request.forces)?;
            require_no_conflict(&plan)?;
            let is_redone = |path: &&ProjectPath| {
                (request.covers(path) || changes.get(path).is_some())
                    && !plan.missing.contains(path)
            };
            let paths: BTreeSet<_> = step
                .taken
                .values()
                .flatten()
                .filter(is_redone)
                .cloned()
                .collect();
            let author = Author::Redo {
                of: step.number,
                paths: paths.into_iter().collect(),
                is_forced: request.forces,
            };
            let outcome = Outcome {
                turns,
                changes: plan.changes,
                missing: plan.missing,
                ..Outcome::default()
            };
            return self.carry_out(request, &locked, now, outcome, author);
        }
        Code::NotFound.refuse(
            "There is nothing to redo.",
            "It puts back what `hcx undo` took out.",
        )
    }

    fn carry_out(
        &self,
        request: &Request,
        locked: &Locked,
        now: Taken,
        outcome: Outcome,
        author: Author,
    ) -> Result<Outcome> {
        if request.is_dry_run {
            return Ok(outcome);
        }
        let is_undo = matches!(author, Author::Undo(_));
        locked.revert(now, &outcome.changes, author, None)?;
        for session in
            BTreeSet::from_iter(outcome.turns.iter().map(|turn| turn.session.to_string()))
        {
            // If this fails, the agent finds out when it next reads the files.
            _ = session.parse().map(|session| {
                ThreadRecord::update(&self.home, &session, |record| {
                    // An undo and its redo cancel out.
                    for path in outcome.changes.paths() {
                        if record.undone.remove(path) != Some(!is_undo) {
                            record.undone.insert(path.clone(), is_undo);
                        }
                    }
                })
            });
        }
        Ok(outcome)
    }
}
