//! The checks at the end of a turn. They have a hook of their own, since they may take far longer than any verdict.

use std::time::Duration;

use super::invocation::Invocation;
use super::records::Records;
use super::turns;
use crate::client::Client;
use crate::client::checks::launch::{self, Ran};
use crate::client::checks::verdicts::{Run, Verdicts};
use crate::client::history::{History, Turn, Undone};
use crate::client::process_cache::{self, Found};
use crate::client::thread_record::CurrentTurn;
use crate::config::{Check, Environment, PolicySpec, Settings};
use crate::domain::text::printable;
use crate::domain::{
    Attribution, ChangeSet, CheckOutcome, Digest, HookKind, HookVerdict, Notice, Result, SessionId,
    Topic, Verdict,
};
use crate::features::evidence::run_checks;
use crate::features::sessions::review::{Changed, Conclude, Review, Reviewed};

const MAX_SENT_BACK: u8 = 2;
const SNAPSHOT_TIME: Duration = Duration::from_secs(120);
/// A request must stay within the limit on its values.
const MAX_FILES: usize = 20_000;
/// A host may fold away an answer that was sent back.
const ANSWER_AGAIN: &str = "Then give your whole answer again.";

/// What a turn has done to the files.
struct Work {
    /// None where there is no history, and the files' times have to do.
    turn: Option<Turn>,
    changes: ChangeSet,
    /// What the whole session has changed outside missions.
    of_session: ChangeSet,
    tree: Digest,
}

/// One try to end a turn.
struct Stop<'a> {
    hook: &'a Invocation,
    client: Client,
    history: History,
    records: Records<'a>,
    turn: CurrentTurn,
}

/// A fault lets the turn end, and the person is told.
pub fn answer(environment: Result<Environment>, hook: &Invocation) -> HookVerdict {
    if !hook.event.is_root()
        || hook.payload.is_waiting()
        || !matches!(hook.event.kind, HookKind::Stop { .. })
    {
        return HookVerdict::default();
    }
    environment
        .and_then(|environment| judge(&environment, hook))
        .unwrap_or_else(|cause| HookVerdict {
            notices: vec![format!(
                "This turn was not checked. {}",
                printable(&cause.to_string())
            )],
            ..HookVerdict::default()
        })
}

fn may_object(settings: &Settings) -> bool {
    let has_path_rules = |spec: &PolicySpec| {
        let rules = spec
            .settings
            .get("rules")
            .and_then(|it| it.as_array())
            .filter(|_| spec.is_rules());
        rules.is_some_and(|rules| {
            rules.iter().any(|rule| {
                rule["paths"]
                    .as_array()
                    .is_some_and(|paths| !paths.is_empty())
            })
        })
    };
    settings.server.is_some()
        || !settings.checks.is_empty()
        || settings.policies.iter().any(has_path_rules)
}

fn judge(environment: &Environment, hook: &Invocation) -> Result<HookVerdict> {
    let (home, event) = (&environment.home, &hook.event);
    let mut records = Records::read(home, event)?;
    let Some(turn) = records
        .own
        .turn
        .clone()
        .filter(|it| it.id == event.turn && it.has_tools)
    else {
        return Ok(HookVerdict::default());
    };
    let found = process_cache::find_project(environment, &hook.thread_dir)?;
    if !may_object(&found.settings) {
        return Ok(HookVerdict::default());
    }
    records.change(|record| {
        record.has_check_hook = true;
        record.end_turn();
    });
    let scope = records.mission.clone().filter(|scope| !scope.0.is_empty());
    let scope = scope.map_or_else(
        || found.project.scope(environment).map(|(scope, _)| scope),
        Ok,
    )?;
    let client = Client::of(
        environment.clone(),
        found.project.clone(),
        found.settings.clone(),
        scope,
    )?;
    let stop = Stop {
        hook,
        client,
        history: History::of(home, &found.project.root),
        records,
        turn,
    };
    let work = stop.work(&found)?;
    stop.judge(&work)
}

/// A check that failed, and whether it did so before this turn too.
type Failure = (Ran, bool);

impl Stop<'_> {
    fn work(&self, found: &Found) -> Result<Work> {
        let (history, key) = (&self.history, self.turn.key);
        let is_recorded = found.settings.history.enabled
            && !self.records.lacks_history
            && !self.turn.is_unrecorded;
        if !is_recorded {
            let (edits, tree) = history.store.glance(key.began_at(), SNAPSHOT_TIME)?;
            let mut changes = ChangeSet::default();
            edits.iter().for_each(|edit| {
                changes.add(edit.path.clone(), edit.as_change(Attribution::Uncertain))
            });
            return Ok(Work {
                turn: None,
                of_session: changes.clone(),
                changes,
                tree,
            });
        }
        if let Some(refreshed) = history.refresh_if_open(key, SNAPSHOT_TIME)? {
            turns::tell(&self.client.machine.environment, found, history, refreshed);
        }
        let Some(turn) = history.turn(&self.hook.event.session, key)? else {
            return Ok(Work {
                turn: None,
                changes: ChangeSet::default(),
                of_session: ChangeSet::default(),
                tree: Digest::default(),
            });
        };
        let undone = Undone::read(&history.store, &history.store.reverts()?)?;
        let all = history.turns(Some(&turn.session))?;
        Ok(Work {
            changes: undone.changes(&history.store, [&turn])?,
            of_session: undone
                .changes(&history.store, all.iter().filter(|it| !it.is_in_mission))?,
            tree: turn.trees.1,
            turn: Some(turn),
        })
    }

    fn judge(mut self, work: &Work) -> Result<HookVerdict> {
        let earlier = self.turn.verdict.clone();
        if work.changes.is_empty() {
            // It was sent back, and has put everything back.
            if earlier.is_some() {
                self.conclude(
                    Verdict {
                        tree: work.tree,
                        ..Verdict::default()
                    },
                    true,
                )?;
            }
            return Ok(HookVerdict::default());
        }
        if let Some(verdict) = earlier.filter(|verdict| {
            verdict.tree == work.tree || self.verdicts().are_alike(verdict.tree, work.tree)
        }) {
            return self.let_go(verdict, vec![]);
        }

        let Reviewed {
            checks,
            objection,
            earlier_objection,
            mut notices,
            ..
        } = self.review(work)?;
        let checks = self.runnable(checks, &mut notices);
        let (outcomes, failure) = self.run(checks, work, &mut notices)?;
        let verdict = Verdict {
            tree: work.tree,
            checks: outcomes,
            objection: objection.clone().or(earlier_objection),
        };

        let mut reasons = Vec::from_iter(
            objection.map(|it| format!("{it} Put that back, or say why it must stay.")),
        );
        if let Some((Ran { run, .. }, was_failing)) = failure {
            let is_first = self
                .records
                .change(|record| record.sent_back_by.insert(run.name.clone()));
            let hint = match was_failing {
                true => {
                    "It failed before this turn too. Fix it if that is part of the task, or else say that it fails."
                }
                false => "Fix it, or say that it fails.",
            };
            // Nothing that an agent does can start a check that the settings have wrong.
            if run.unstartable.is_none() && (is_first || !was_failing) {
                let refusal = run_checks::refusal(&run, "", hint);
                reasons.push(format!("{}\n{}", refusal.message, refusal.hint));
            }
        }
        if reasons.is_empty() || self.turn.sent_back >= MAX_SENT_BACK {
            return self.let_go(verdict, notices);
        }
        self.turn.sent_back += 1;
        self.conclude(verdict, false)?;
        Ok(HookVerdict {
            notices,
            ..HookVerdict::refuse(format!("{} {ANSWER_AGAIN}", reasons.join("\n")))
        })
    }

    fn verdicts(&self) -> Verdicts {
        Verdicts::of(&self.history.home, &self.history.store.root)
    }

    fn review(&self, work: &Work) -> Result<Reviewed> {
        let some: std::collections::BTreeSet<_> = work.of_session.paths().take(MAX_FILES).collect();
        let part = |is_of_turn| {
            Changed::of(&work.of_session.filtered(|path, _| {
                some.contains(path) && work.changes.get(path).is_some() == is_of_turn
            }))
        };
        let review = Review {
            session: self.hook.event.session.clone(),
            turn: self.turn.key,
            paths: work.changes.paths().take(MAX_FILES).cloned().collect(),
            changes: part(true),
            earlier_changes: part(false),
        };
        let (mut reviewed, _) = self.client.ask(self.hook.payload.caller(), &review)?;
        // In team mode the user's own rules are asked on this machine.
        if let Some(personal) = self.client.personal()? {
            let (own, _) = personal.ask(self.hook.payload.caller(), &review)?;
            reviewed.objection = reviewed.objection.or(own.objection);
        }
        Ok(reviewed)
    }

    /// A project's settings can name any command, so its checks wait until the person trusts the project.
    fn runnable(
        &mut self,
        mut checks: Vec<(String, Check)>,
        notices: &mut Vec<String>,
    ) -> Vec<(String, Check)> {
        let machine = &self.client.machine;
        // Whoever starts `hcx run` has asked for the checks, as with `hcx check`.
        if let Some(run) = &machine.environment.run {
            checks.retain(|(name, _)| !run.checks.contains_key(name));
            checks.extend(run.checks.clone());
        } else if machine.remote.is_none() && !self.hook.host().trusts(&machine.project) {
            let left = checks.extract_if(.., |(_, check)| !machine.settings.is_users(check)).map(|(name, _)| {
                Notice::new(&name, format!("Check {} was not run, since you have not trusted this project. `hcx check` runs it.", printable(&name)))
            });
            let left: Vec<_> = left.collect();
            notices.extend(
                self.records
                    .change(|record| record.said.news_among(Topic::UnrunChecks, left.clone())),
            );
        }
        checks
    }

    /// Runs those that these files have not passed. Also returns the one that failed.
    fn run(
        &self,
        checks: Vec<(String, Check)>,
        work: &Work,
        notices: &mut Vec<String>,
    ) -> Result<(Vec<CheckOutcome>, Option<Failure>)> {
        let (mut outcomes, mut due) = (Vec::new(), Vec::new());
        for (name, check) in checks {
            let past = self.verdicts().past(check.identity())?;
            match past.on(work.tree).filter(|run| run.passed) {
                Some(run) => outcomes.push(run.outcome(&name)),
                None => {
                    let before = past
                        .runs
                        .into_iter()
                        .rfind(|run| run.at < self.turn.key.began_at())
                        .filter(|run| !run.passed);
                    due.push((before, (name, check)));
                }
            }
        }
        // The checks stop at the first failure, so one that is known to fail must not hide the others.
        due.sort_by_key(|(failure, _)| failure.is_some());
        let (failures, due): (Vec<_>, Vec<_>) = due.into_iter().unzip();
        let ran = if due.is_empty() {
            vec![]
        } else {
            launch::run_here(&self.client.machine, &due)?
        };
        notices.extend(
            launch::notices(&self.client.machine, &due, &ran)
                .iter()
                .map(|it| printable(it)),
        );
        outcomes.extend(ran.iter().map(Ran::outcome));
        let failure = ran
            .into_iter()
            .zip(failures)
            .find(|(ran, _)| !ran.run.passed)
            .map(|(ran, before)| {
                let was_failing =
                    before.is_some_and(|before| self.is_same_failure(&before, &ran, work));
                (ran, was_failing)
            });
        Ok((outcomes, failure))
    }

    /// It is new if more tests fail now. It may be new if this turn changed a file that someone has edited since, perhaps to mend it.
    fn is_same_failure(&self, before: &Run, now: &Ran, work: &Work) -> bool {
        let is_worse = before
            .tests
            .zip(now.ending.tests)
            .is_some_and(|(before, now)| now.failed > before.failed);
        let since = before
            .snapshot
            .zip(work.turn.as_ref())
            .into_iter()
            .flat_map(|(checked, turn)| checked + 1..=turn.began_at);
        let mut records = since.filter_map(|number| self.history.store.record(number).ok());
        let is_contested = |edit: &crate::domain::Edit| {
            edit.suspect.is_none() && work.changes.get(&edit.path).is_some()
        };
        !is_worse && !records.any(|record| record.all_edits().any(is_contested))
    }

    fn conclude(&mut self, verdict: Verdict, is_final: bool) -> Result<SessionId> {
        let (key, sent_back) = (self.turn.key, self.turn.sent_back);
        self.records.change(|record| {
            for turn in record.turn.iter_mut().filter(|turn| turn.key == key) {
                (turn.sent_back, turn.verdict) = (sent_back, Some(verdict.clone()));
            }
        });
        let conclude = Conclude {
            session: self.hook.event.session.clone(),
            turn: key,
            verdict,
            is_final,
        };
        Ok(self
            .client
            .ask(self.hook.payload.caller(), &conclude)?
            .0
            .session_id)
    }

    fn let_go(&mut self, verdict: Verdict, mut notices: Vec<String>) -> Result<HookVerdict> {
        let id = self.conclude(verdict.clone(), true)?;
        if let Some(check) = verdict.failure() {
            notices.push(format!(
                "Check {} fails. `hcx check` shows why, and `hcx undo` takes this turn back.",
                printable(&check.name)
            ));
        }
        if let Some(objection) = &verdict.objection {
            notices.push(format!(
                "{} `hcx accept {id} PATH` allows that, and `hcx undo PATH` takes it back.",
                printable(objection)
            ));
        }
        Ok(HookVerdict {
            notices,
            ..HookVerdict::default()
        })
    }
}
