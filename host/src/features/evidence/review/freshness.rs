//! Gathers a result's evidence, and keeps it bound to the files as they are now.

use serde_json::json;

use super::Review;
use crate::domain::{
    Access, Action, AgentId, Code, Digest, Evidence, Result, Step, Workplace, text,
};
use crate::engine::{Abort, CommitMode};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, worktrees};
use crate::features::evidence::run_checks;
use crate::features::tasks::lifecycle;
use crate::protocol::queries::{Checked, Fingerprint, Refresh, RunChecks};

impl Review<'_> {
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
    pub(super) fn files(&self) -> Result<Option<Fingerprint>> {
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
    pub(super) fn gather_evidence(&self) -> Result<Checked, Abort> {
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

    pub(super) fn bind_evidence_to_changes(&mut self) -> Result<()> {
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
}
