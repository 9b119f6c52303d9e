//! Takes one result through the check, verify and commit gates, and keeps its evidence true.

use serde_json::json;

use super::{accept, change_gate, referral, review_gate, run_checks};
use crate::domain::{
    Access, Action, AgentId, Caller, Code, Coverage, Digest, Evidence, Mission, ProjectPath,
    Rejection, Result, State, Step, Task, TaskId, TreeRecord, Workplace, text,
};
use crate::engine::{Abort, CommitMode, Context};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, copies, diffs, worktrees};
use crate::features::tasks::views::TaskOutlook;
use crate::features::tasks::{authority, lifecycle, views};
use crate::protocol::queries::{Checked, Fingerprint, Refresh, RunChecks};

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

    /// Whether passing the result needs a snapshot, files or checks on a machine that is not the caller's.
    pub fn is_out_of_reach(&self) -> Result<bool> {
        let cx = self.cx;
        let candidate = self.task.progress.candidate.as_ref();
        let Some(workplace) = candidate.and_then(|it| it.workplace.as_ref()) else {
            return Ok(false);
        };
        let is_here = cx
            .caller
            .workplace
            .as_ref()
            .is_some_and(|own| own.machine == workplace.machine);
        let needs_files = !self.task.watched_paths().is_empty() || !self.task.checks.is_empty();
        let is_unseen =
            attempts::tree_of(cx, &self.task)?.is_some_and(|tree| !worktrees::can_reach(cx, &tree));
        Ok(cx.request.token.is_some() && (is_unseen || needs_files && !is_here))
    }

    /// The query for the files that the result's evidence is bound to. None if it has no files and
    /// no checks.
    fn files(&self) -> Result<Option<Fingerprint>> {
        let paths = self.task.watched_paths();
        match self
            .task
            .progress
            .candidate
            .as_ref()
            .and_then(|candidate| candidate.workplace.clone())
        {
            Some(workplace) if !paths.is_empty() || !self.task.checks.is_empty() => {
                self.require_at(&workplace)?;
                Ok(Some(Fingerprint {
                    workplace,
                    paths,
                    again: false,
                }))
            }
            None if !self.task.checks.is_empty() => Code::CheckFailed.refuse(
                format!(
                    "{} was submitted from no worktree, so its checks cannot run.",
                    self.task.id
                ),
                "Reject it. Its next producer must connect through `hcx mcp`.",
            ),
            _ => Ok(None),
        }
    }

    /// Refuses a caller whose machine must not read or run anything in `workplace`.
    ///
    /// The workplace is only what the producer's token claimed, so another agent's token never acts
    /// on it. An operator's token may, on the same machine, and then uploads none of the files.
    fn require_at(&self, workplace: &Workplace) -> Result<()> {
        let Some(token) = &self.cx.request.token else {
            return Ok(());
        };
        // A client that is connected straight to the server has no machine. It is refused later, if
        // a query needs one.
        let Some(own) = &self.cx.caller.workplace else {
            return Ok(());
        };
        let is_entitled = self.shares_producers_token() || token.access == Access::Operator;
        if is_entitled && own.machine == workplace.machine {
            Ok(())
        } else {
            Err(Workplace::elsewhere())
        }
    }

    fn shares_producers_token(&self) -> bool {
        let producer = self
            .task
            .progress
            .candidate
            .as_ref()
            .map(|candidate| &candidate.producer);
        self.cx
            .request
            .token_name()
            .is_none_or(|own| producer.and_then(AgentId::token).as_ref() == Some(own))
    }

    pub fn is_fresh(&self) -> Result<bool, Abort> {
        let record = self.cx.tx.task_changes(self.task.id)?;
        if record
            .checked
            .is_some_and(|digest| digest != record.net.digest())
        {
            return Ok(false);
        }
        // A merge changes a copy's files, and its snapshots have shown all else.
        let Some(files) = self
            .files()?
            .filter(|files| !files.paths.is_empty() && self.task.merges_into.is_none())
        else {
            return Ok(true);
        };
        let digest = self.cx.need(files)?;
        Ok(self
            .task
            .progress
            .evidence
            .as_ref()
            .is_some_and(|evidence| evidence.digest == digest))
    }

    pub fn require_fresh(&mut self) -> Result<(), Abort> {
        if self.is_fresh()? {
            Ok(())
        } else {
            Ok(self.invalidate_evidence("its files changed after they were checked".into())?)
        }
    }

    fn invalidate_evidence(&mut self, cause: String) -> Result<()> {
        lifecycle::advance_unasked(self.cx, &mut self.task, Action::InvalidateEvidence)?;
        attempts::settle(self.cx, &self.task, None)?;
        self.cx.set_commit_mode(CommitMode::Always);
        let message = format!("{} is a candidate again: {cause}.", self.task.id);
        Code::StaleEvidence.refuse(
            message,
            "Its parent looks at the change, then checks and verifies it again.",
        )
    }

    /// Has the client run the result's checks, or just take the digest of its files if it has none.
    fn gather_evidence(&self) -> Result<Checked, Abort> {
        let cx = self.cx;
        let task = &self.task;
        let mut checks = run_checks::definitions(cx, &task.checks)?;
        if attempts::tree_of(cx, task)?.is_some_and(|tree| tree.failure.is_none()) {
            let changes = cx.tx.task_changes(task.id)?.net;
            checks.retain(|(_, check)| check.is_concerned_by(changes.paths()));
        }
        let names: Vec<_> = checks.iter().map(|(name, _)| name.clone()).collect();
        let Some(files) = self.files()? else {
            return Ok(Checked::default());
        };
        if checks.is_empty() {
            let evidence = Evidence {
                digest: cx.need(files)?,
                checks: vec![],
            };
            return Ok(Checked {
                evidence,
                ..Checked::default()
            });
        }
        // A run is not reused after an edit, since the edit may have put back a file that the checks rest on.
        let edited_at = cx.tx.task_changes(task.id)?.edited_at;
        let run = Digest::of(
            json!([
                task.id,
                task.account.started_at,
                task.progress.check_runs,
                edited_at
            ])
            .to_string(),
        );
        let tree = cx
            .tx
            .tree(task.mission, &files.workplace)?
            .filter(|tree| tree.has_snapshots() && worktrees::can_reach(cx, tree));
        let series = tree.as_ref().map(|tree| tree.series.clone());
        let checked = cx.need(RunChecks {
            run,
            files,
            checks,
            wait_seconds: cx.settings.check_wait_seconds,
            series,
        })?;
        self.observe(Moment::AfterChecks)?;
        if checked.evidence.failure().is_none()
            && let Some(started_at) = checked.started_at
            && let Some(mut tree) = attempts::tree_of(cx, task)?
        {
            tree.note_pass(&names, started_at);
            cx.tx.save_tree(&tree)?;
        }
        Ok(checked)
    }

    /// The changes are judged after the checks have run, since only then is it known which files the checks leave behind.
    pub fn run_checks(&mut self, notes: Option<String>) -> Result<(), Abort> {
        let cx = self.cx;
        if !self.update_copy()? {
            return Ok(());
        }
        let Checked {
            evidence,
            outputs,
            altered,
            started_at,
            notices,
        } = self.gather_evidence()?;
        notices.into_iter().for_each(|notice| cx.warn(notice));
        if !altered.is_empty() {
            let altered = text::join(altered.iter().take(10));
            return Ok(self.invalidate_evidence(format!("{altered} changed while it was being checked. Files that a check rewrites belong in .gitignore"))?);
        }
        outputs
            .into_iter()
            .try_for_each(|output| artifacts::adopt(cx, output, Some("text/plain")))?;
        if self.shares_producers_token()
            && self.refresh_files()?
            && self.digest_now()? != Some(evidence.digest)
        {
            return Ok(
                self.invalidate_evidence("its files changed just after they were checked".into())?
            );
        }
        let failure = evidence.failure().cloned();
        if failure.is_none() {
            self.judge_changes(Step::Check)?;
            self.bind_evidence_to_changes()?;
        }
        self.advance(Action::Check(evidence, notes))?;
        let Some(failure) = failure else {
            return Ok(());
        };
        cx.set_commit_mode(CommitMode::Always);
        let refusal = match attempts::others_at_work(cx, &self.task, started_at)?.as_slice() {
            [] => run_checks::refusal(&failure, "", "Reject it with result_verify approved:false."),
            others => run_checks::refusal(
                &failure,
                &format!(" Also editing at the time: {}.", text::some_of(others)),
                "Reject it with result_verify approved:false, or check again if another task's edit was the cause.",
            ),
        };
        Err(refusal.into())
    }

    fn bind_evidence_to_changes(&mut self) -> Result<()> {
        let mut record = self.cx.tx.task_changes(self.task.id)?;
        if record.attempts.is_empty() {
            return Ok(());
        }
        if let Some(candidate) = &mut self.task.progress.candidate {
            candidate.changed_files |= !record.net.is_empty();
        }
        (record.checked, record.needs_recheck) = (Some(record.net.digest()), false);
        self.cx.tx.save_task_changes(self.task.id, &record)
    }

    /// The digest of the files now, after they have been stored.
    fn digest_now(&self) -> Result<Option<Digest>, Abort> {
        self.files()?
            .map(|files| {
                self.cx.need(Fingerprint {
                    again: true,
                    ..files
                })
            })
            .transpose()
    }

    /// Stores again any submitted file that has changed, so that the stored files are the ones that
    /// were checked. Returns whether the result has any files.
    fn refresh_files(&mut self) -> Result<bool, Abort> {
        let Some(candidate) = self
            .task
            .progress
            .candidate
            .as_mut()
            .filter(|it| !it.files.is_empty())
        else {
            return Ok(false);
        };
        let Some(workplace) = candidate.workplace.clone() else {
            return Ok(false);
        };
        let changed = self.cx.need(Refresh {
            workplace,
            files: candidate.files.clone(),
        })?;
        for (path, stored) in &changed {
            candidate.files.retain_mut(|file| {
                file.path != *path || stored.inspect(|it| file.sha256 = it.sha256).is_some()
            });
            stored.map_or(Ok(()), |stored| artifacts::adopt(self.cx, stored, None))?;
        }
        if !changed.is_empty() {
            let paths = text::join(changed.iter().map(|(path, _)| path.as_str()));
            self.cx.warn(format!(
                "Changed after it was submitted, and checked as it is now: {paths}."
            ));
        }
        Ok(true)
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
