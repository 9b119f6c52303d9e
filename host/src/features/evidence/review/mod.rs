//! Takes one result through the check, verify and commit gates.

mod freshness;

use super::{accept, change_gate, referral, review_gate, run_checks};
use crate::domain::{
    Action, AgentId, Caller, Code, Coverage, Mission, ProjectPath, Rejection, Result, State, Step,
    Task, TaskId, TreeRecord, text,
};
use crate::engine::{Abort, CommitMode, Context};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, copies, diffs, worktrees};
use crate::features::tasks::views::TaskOutlook;
use crate::features::tasks::{authority, lifecycle, views};
use crate::protocol::queries::Checked;

pub struct Review<'a> {
    cx: &'a Context<'a>,
    pub task: Task,
    pub mission: Mission,
}

impl<'a> Review<'a> {
    pub fn of(cx: &'a Context<'a>, id: TaskId) -> Result<Self> {
        authority::task_and_mission(cx, id).map(|(task, mission)| Self { cx, task, mission })
    }

    pub fn begin(&self) -> Result<()> {
        if !self.task.state().awaits_review() {
            return Err(self.task.wrong_state());
        }
        self.cx.require_version(self.task.id, self.task.version)
    }

    /// Brings the result's changes up to date, so that an edit made since its submission is reviewed too.
    pub fn observe(&self, moment: Moment) -> Result<(), Abort> {
        let failure = attempts::observe(self.cx, &self.task, moment)?;
        worktrees::require_seen(self.cx, failure)?;
        attempts::find_overwritten_of(self.cx, &self.task)
    }

    pub fn accept(&self, paths: Option<&[String]>) -> Result<()> {
        accept::accept_for_task(
            self.cx,
            &self.mission,
            &self.task,
            paths.unwrap_or_default(),
        )
        .map(drop)
    }

    /// Applies an action that follows [`Self::observe`].
    fn advance(&mut self, action: Action) -> Result<()> {
        lifecycle::advance(self.cx, &mut self.task, action)?;
        attempts::settle(self.cx, &self.task, None)
    }

    pub fn reject(&mut self, step: Step, notes: &str) -> Result<(), Abort> {
        let progress = &self.task.progress;
        let is_the_same = |last: &Rejection| last.by == self.cx.caller.id && last.notes == notes;
        let is_repeat =
            progress.candidate.is_none() && progress.rejections.last().is_some_and(is_the_same);
        if is_repeat {
            return Ok(());
        }
        self.begin()?;
        review_gate::ask_review(self.cx, step, &self.mission, &self.task, false)?;
        lifecycle::advance_observed(self.cx, &mut self.task, Action::Reject(notes.into()))
    }

    /// `require_as_seen` is asked after each snapshot, since the judge may have been shown other files.
    pub fn approve(
        &mut self,
        notes: &str,
        commit: bool,
        accepted: Option<&[String]>,
        require_as_seen: &dyn Fn(&Task) -> Result<()>,
    ) -> Result<(), Abort> {
        let cx = self.cx;
        let state = self.task.state();
        let progress = &self.task.progress;
        let entitled = authority::supervises(cx, &self.mission, &self.task)?;
        let repeats = progress
            .verified
            .as_ref()
            .is_some_and(|it| it.by == cx.caller.id);
        match state {
            State::Committed if repeats || entitled => return Ok(()),
            State::Verified if repeats && !(commit && entitled) => return Ok(()),
            // A reviewer has verified it already, so another approval only makes sense as a request
            // to commit.
            State::Verified if !(commit && entitled) => return Err(self.task.wrong_state().into()),
            _ => self.begin()?,
        }
        self.observe(Moment::Now)?;
        require_as_seen(&self.task)?;
        self.accept(accepted)?;
        // Both gates are asked first, so that no checks run for a caller who may not pass them.
        if state == State::Candidate {
            self.ask_to_pass(Step::Check)?;
        }
        if state != State::Verified {
            self.ask_to_pass(Step::Verify)?;
        }
        if state == State::Candidate {
            self.run_checks(None)?;
            if !self.task.state().awaits_review() {
                return Ok(());
            }
            // A merge has changed a copy's files, and nobody else works there.
            if self.task.merges_into.is_none() {
                require_as_seen(&self.task)?;
            }
        } else {
            self.require_fresh()?;
            self.judge_changes(Step::Verify)?;
        }
        if state != State::Verified {
            // A file may have been edited while the checks ran, and the person's approval does not cover that.
            if self.task.standing_approval().is_some() {
                self.ask_to_pass(Step::Verify)?;
            }
            let (judge, persons_notes) = self.judge()?;
            let verify = Action::Verify(persons_notes.unwrap_or(notes.into()));
            lifecycle::advance(&cx.on_behalf_of(&judge), &mut self.task, verify)?;
            self.warn_of_its_files()?;
        }
        if commit && entitled {
            self.commit()
        } else {
            Ok(())
        }
    }

    /// A conflict leaves the task ready for its worker instead.
    pub fn commit(&mut self) -> Result<(), Abort> {
        // If the commit is denied, the check and the verification that this call has just made are
        // still kept.
        self.cx.set_commit_mode(CommitMode::Always);
        self.ask_to_pass(Step::Commit)?;
        if !self.update_copy()? {
            return Ok(());
        }
        if self.cx.tx.task_changes(self.task.id)?.needs_recheck {
            self.recheck()?;
        }
        copies::land(self.cx, &mut self.task)?;
        self.cx.set_commit_mode(CommitMode::OnSuccess);
        self.advance(Action::Commit)?;
        // A hook has little time to make a copy, but will try if this fails.
        for dependant in self
            .cx
            .tx
            .dependants(self.task.id)?
            .iter()
            .filter(|task| task.state() == State::Ready)
        {
            _ = self
                .cx
                .attempt(|| copies::ensure(self.cx, &self.mission, dependant))?;
        }
        Ok(())
    }

    /// Merges others' work into an isolated task's copy. Returns false if that conflicts, and the result has gone back to its worker.
    fn update_copy(&mut self) -> Result<bool, Abort> {
        let Some(conflicts) = copies::update(self.cx, &self.task)? else {
            return Ok(true);
        };
        let files = text::some_of(conflicts.files);
        let notes = format!(
            "Work that has landed conflicts with yours in {files}. Text files now have conflict markers, and others have that work's version. Make them serve both aims."
        );
        let was_told = !conflicts.are_new
            && self
                .task
                .progress
                .rejections
                .iter()
                .any(|it| it.notes == notes);
        self.cx.warn(format!(
            "{} conflicts with landed work in {files}, and goes back to a worker.",
            self.task.id
        ));
        self.advance(if was_told {
            Action::Reject(notes)
        } else {
            Action::SendBack(notes)
        })?;
        Ok(false)
    }

    /// Runs the checks on the merged files. The review stands if they pass, since the task's own change is the same.
    fn recheck(&mut self) -> Result<(), Abort> {
        let Checked {
            evidence, outputs, ..
        } = self.gather_evidence()?;
        outputs
            .into_iter()
            .try_for_each(|output| artifacts::adopt(self.cx, output, Some("text/plain")))?;
        let Some(failure) = evidence.failure().cloned() else {
            self.task.progress.evidence = Some(evidence);
            self.cx.tx.save_task(&self.task)?;
            return Ok(self.bind_evidence_to_changes()?);
        };
        lifecycle::advance_unasked(self.cx, &mut self.task, Action::InvalidateEvidence)?;
        self.advance(Action::Check(evidence, None))?;
        Err(run_checks::refusal(
            &failure,
            " It ran with the work that has landed since.",
            "Reject it with result_verify approved:false.",
        )
        .into())
    }

    /// Whose verdict this is. Where the person has approved these very changes from another machine, a supervisor's call
    /// only carries that out, and the person's notes are returned too.
    fn judge(&self) -> Result<(Caller, Option<String>)> {
        let cx = self.cx;
        if let Some(approval) = self.task.standing_approval()
            && approval.changes == cx.tx.task_changes(self.task.id)?.net.digest()
            && authority::supervises(cx, &self.mission, &self.task)?
        {
            return Ok((AgentId::Operator.into(), Some(approval.notes.clone())));
        }
        Ok((cx.caller.clone(), None))
    }

    /// Asks the review policies whether the result may pass this step.
    pub fn ask_to_pass(&mut self, step: Step) -> Result<()> {
        let (judge, _) = self.judge()?;
        let asked = review_gate::ask_review(
            &self.cx.on_behalf_of(&judge),
            step,
            &self.mission,
            &self.task,
            true,
        );
        self.note_denial(asked)
    }

    fn note_denial(&mut self, outcome: Result<()>) -> Result<()> {
        if let Err(refusal) = &outcome {
            referral::note(self.cx, &self.mission, &mut self.task, refusal)?;
        }
        outcome
    }

    /// A denial keeps the snapshot that it rests on, so that `task_get` and `task_diff` show what was denied.
    fn judge_changes(&mut self, step: Step) -> Result<(), Abort> {
        let cx = self.cx;
        if let Some(tree) = attempts::tree_of(cx, &self.task)? {
            diffs::update_tasks(cx, &tree, std::slice::from_ref(&self.task))?;
            self.require_work_standing(&tree)
                .inspect_err(|_| cx.set_commit_mode(CommitMode::Always))?;
        }
        let (judge, _) = self.judge()?;
        let judged =
            change_gate::ask_for_task(&cx.on_behalf_of(&judge), step, &self.mission, &self.task);
        Ok(self
            .note_denial(judged)
            .inspect_err(|_| cx.set_commit_mode(CommitMode::Always))?)
    }

    /// A `git checkout` or a sibling may have wiped the work out since it was submitted, and the checks may still pass.
    fn require_work_standing(&self, tree: &TreeRecord) -> Result<()> {
        let record = self.cx.tx.task_changes(self.task.id)?;
        let wiped = record.wiped_out(tree);
        let id = self.task.id;
        if !wiped.is_empty() {
            let message = format!(
                "{id}'s change to {} was undone after it was submitted.",
                text::some_of(wiped.paths())
            );
            return Code::StaleEvidence.refuse(message, "Reject it, to have it redone. If that was meant, its parent passes accept:[paths].");
        }
        let is_all_reverted = !record.submitted.is_empty()
            && record
                .submitted
                .paths()
                .all(|path| record.reverted.get(path).is_some());
        if is_all_reverted && !self.cx.is_operator() {
            return Code::StaleEvidence.refuse(
                format!("The user has reverted all of {id}'s work."),
                "Reject it, or cancel it.",
            );
        }
        Ok(())
    }

    pub fn warn_of_its_files(&self) -> Result<()> {
        let (task, Some(candidate)) = (&self.task, &self.task.progress.candidate) else {
            return Ok(());
        };
        if !candidate.changed_files {
            self.cx.warn(format!(
                "{}'s result changed no file that it names or may write.",
                task.id
            ));
        }
        let record = self.cx.tx.task_changes(task.id)?;
        // The change policies have spoken of the files that snapshots saw.
        let scope = task.write_scope()?;
        let named = candidate.files.iter().map(|file| &file.path);
        let outside = text::join(named.filter(|path| {
            record.net.get(path).is_none() && scope.coverage(path) == Coverage::Outside
        }));
        if !outside.is_empty() {
            self.cx.warn(format!(
                "{}'s result has files outside its writes: {outside}.",
                task.id
            ));
        }
        if let Some(tree) = attempts::tree_of(self.cx, task)?.filter(|tree| !tree.is_copy) {
            let is_undone = |path: &&ProjectPath| {
                tree.changes
                    .get(path)
                    .is_some_and(|whole| whole.before == whole.after)
            };
            let undone = text::some_of(record.net.paths().filter(is_undone));
            if !undone.is_empty() {
                self.cx.warn(format!(
                    "{} undoes this mission's earlier change to {undone}.",
                    task.id
                ));
            }
        }
        Ok(())
    }

    /// The tasks that depend on this one and are now ready.
    pub fn unlocked(&self) -> Result<Vec<TaskOutlook>> {
        let dependants = self.cx.tx.dependants(self.task.id)?;
        dependants
            .iter()
            .filter(|task| task.state() == State::Ready)
            .map(|task| views::outlook(self.cx, task))
            .collect()
    }
}
