//! The ledger's part when a turn that has changed files wants to end: which checks are due, whether the changes may stand, and
//! what came of it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::turns;
use crate::config::Check;
use crate::domain::{
    Acceptance, ChangeKind, ChangeSet, Code, EventKind, FileVersion, ProjectPath, Result, Session,
    SessionId, Step, Subject, ThreadId, TurnKey, Verdict, text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::evidence::change_gate;
use crate::features::gates;
use crate::policy::v1::change_gate as gate;
use crate::policy::{Occasion, Request, Ruling};

/// Changed files as the change gate needs them: each with its kind of change, and its present version.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changed(BTreeMap<ProjectPath, (ChangeKind, Option<FileVersion>)>);

impl Changed {
    pub fn of(changes: &ChangeSet) -> Self {
        Self(
            changes
                .iter()
                .map(|(path, change)| (path.clone(), (change.kind(), change.after.clone())))
                .collect(),
        )
    }
}

/// Asks the built-in policies, which apply `protects` and the rules about paths.
fn rule(cx: &Context, session: &Session, changed: &Changed) -> Result<Ruling> {
    if changed.0.is_empty() {
        return Ok(Ruling::default());
    }
    let protections = change_gate::protections(cx)?;
    let threads = cx.tx.session_threads(&session.thread)?;
    let approved: BTreeSet<_> = threads
        .iter()
        .flat_map(|thread| &thread.hook_state.approved_edits)
        .collect();
    let changes = changed
        .0
        .iter()
        .map(|(path, (kind, version))| gate::Change {
            path: path.to_string(),
            kind: kind.to_string(),
            uncertain: false,
            shared: false,
            protected_by: protections
                .iter()
                .find(|(_, patterns)| patterns.matches(path.as_str()))
                .map(|(name, _)| name.to_string()),
            accepted_by: session
                .accepted
                .get(path)
                .filter(|it| it.version == *version)
                .map(|_| "operator".into()),
            approved: approved.contains(&path.to_string()),
        });
    let request = Request::Change(gate::Request {
        step: Step::Stop.to_string(),
        changes: changes.collect(),
    });
    let facts = gates::facts::gather(cx, &cx.me()?, None, None)?;
    Ok(cx
        .service
        .policies
        .rule(&request, facts, Subject::default(), Occasion::EndOfTurn))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub session: ThreadId,
    pub turn: TurnKey,
    /// The files that the turn has touched.
    pub paths: Vec<ProjectPath>,
    /// What the session has changed outside missions: in those files, and in any others.
    pub changes: Changed,
    pub earlier_changes: Changed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reviewed {
    #[schemars(with = "Value")]
    pub checks: Vec<(String, Check)>,
    /// Why a change of this turn may not stand.
    pub objection: Option<String>,
    /// The same for a change of an earlier turn.
    pub earlier_objection: Option<String>,
    /// What a rule warns of.
    pub notices: Vec<String>,
}

impl Operation for Review {
    const NAME: &str = "turn_review";
    const ABOUT: &str =
        "The checks that a turn's changes call for, and any objection to those changes.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Reviewed;

    fn apply(&self, cx: &Context) -> Result<Reviewed, Abort> {
        let (session, turn) =
            turns::find_or_begin(cx, &cx.request.own_thread(self.session.clone()), self.turn)?;
        turns::save(cx, &session, &turn)?;
        let mut reviewed = Reviewed {
            checks: vec![],
            objection: None,
            earlier_objection: None,
            notices: vec![],
        };
        if is_left_to_a_mission(cx)? {
            return Ok(reviewed);
        }
        let is_due = |check: &Check| {
            !check.optional && !check.missions_only && check.is_concerned_by(self.paths.iter())
        };
        reviewed.checks = cx
            .settings
            .checks
            .clone()
            .into_iter()
            .filter(|(_, check)| is_due(check))
            .collect();
        let ruling = rule(cx, &session, &self.changes)?;
        reviewed.objection = ruling.objection();
        cx.pending.note_decisions(ruling.decisions);
        reviewed.notices = ruling
            .warnings
            .into_iter()
            .map(|warning| warning.message)
            .collect();
        reviewed.earlier_objection = rule(cx, &session, &self.earlier_changes)?.objection();
        Ok(reviewed)
    }
}

/// While tasks are under way the worktree is half done, and each has its own review.
fn is_left_to_a_mission(cx: &Context) -> Result<bool> {
    let me = cx.me()?;
    let Some(mission) = me.mission else {
        return Ok(false);
    };
    Ok(me.assignment.is_some() || !cx.tx.live_children(mission, None)?.is_empty())
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conclude {
    pub session: ThreadId,
    pub turn: TurnKey,
    pub verdict: Verdict,
    /// False if the agent has been sent back to work.
    pub is_final: bool,
}

impl Operation for Conclude {
    const NAME: &str = "turn_conclude";
    const ABOUT: &str = "Note what a turn's checks have found.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = turns::Recorded;

    fn apply(&self, cx: &Context) -> Result<turns::Recorded, Abort> {
        let (mut session, mut turn) =
            turns::find_or_begin(cx, &cx.request.own_thread(self.session.clone()), self.turn)?;
        // A worktree has one state, so this verdict replaces any other on it.
        if !self.verdict.checks.is_empty() {
            stop_waiting(cx, |other| {
                other.id != session.id && other.objection().is_none()
            })?;
        }
        session.is_waiting = self.is_final && !self.verdict.is_pass();
        turn.verdict = Some(self.verdict.clone());
        session.verdict = turn.verdict.clone();
        if let Some(failure) = self.verdict.failure().filter(|_| self.is_final) {
            cx.log(
                Subject::default(),
                EventKind::CheckFailed,
                json!({ "text": failure.name, "session": session.id }),
            )?;
        }
        turns::save(cx, &session, &turn)?;
        Ok(turns::Recorded {
            session_id: session.id,
        })
    }
}

/// Takes sessions of the caller's worktree out of the inbox.
fn stop_waiting(cx: &Context, is_settled: impl Fn(&Session) -> bool) -> Result<()> {
    let waiting = cx.tx.waiting_sessions()?.into_iter();
    let mut settled =
        waiting.filter(|session| session.workplace == cx.caller.workplace && is_settled(session));
    settled.try_for_each(|session| {
        cx.tx.save_session(&Session {
            is_waiting: false,
            ..session
        })
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clear {}

impl Operation for Clear {
    const NAME: &str = "sessions_clear";
    const ABOUT: &str = "Take this worktree's failures out of the inbox, after a pass.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Value;

    fn apply(&self, cx: &Context) -> Result<Value, Abort> {
        stop_waiting(cx, |session| session.objection().is_none())?;
        Ok(json!({}))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reverted {
    pub session: ThreadId,
    /// What now stands of all that the session has changed outside missions.
    pub changes: Changed,
    pub is_undo: bool,
}

impl Operation for Reverted {
    const NAME: &str = "session_reverted";
    const ABOUT: &str = "Judge a session's changes again, after an undo or a redo.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Value;

    fn apply(&self, cx: &Context) -> Result<Value, Abort> {
        let root = cx.request.own_thread(self.session.clone());
        let session = cx.tx.session_of(&root)?;
        if let Some(mut session) = session.filter(|it| it.workplace == cx.caller.workplace) {
            judge_again(cx, &mut session, &self.changes)?;
            // A check that failed did so on files that an undo has taken away.
            session.is_waiting =
                session.objection().is_some() || session.is_waiting && !self.is_undo;
            cx.tx.save_session(&session)?;
        }
        Ok(json!({}))
    }
}

/// Makes the objection in a session's verdict fit its changes as they are now.
fn judge_again(cx: &Context, session: &mut Session, changes: &Changed) -> Result<()> {
    let objection = rule(cx, session, changes)?.objection();
    if let Some(verdict) = &mut session.verdict {
        verdict.objection = objection;
        session.is_waiting &= !verdict.is_pass();
    }
    Ok(())
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Accept {
    pub session_id: SessionId,
    /// All that the session has changed outside missions.
    pub changes: Changed,
    pub paths: Vec<ProjectPath>,
}

impl Operation for Accept {
    const NAME: &str = "session_accept";
    const ABOUT: &str = "Accept files as a session has left them, even protected ones.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::OperatorWrites("accept a protected change");
    type Reply = crate::features::evidence::accept::Accepted;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let mut session = cx.tx.session(self.session_id)?;
        let named = self.changes.0.iter().filter(|(path, _)| {
            self.paths
                .iter()
                .any(|named| named.as_str() != "." && named.contains(path))
        });
        let accepted: Vec<_> = named.clone().map(|(path, _)| path.clone()).collect();
        if accepted.is_empty() {
            let message = format!(
                "{} has changed nothing at {}.",
                session.id,
                text::some_of(&self.paths)
            );
            return Code::NotFound.refuse(
                message,
                format!("`hcx diff {} --stat` lists its files.", session.id),
            );
        }
        let acceptance = |version: &Option<FileVersion>| Acceptance {
            version: version.clone(),
            by: cx.caller.id.clone(),
        };
        session
            .accepted
            .extend(named.map(|(path, (_, version))| (path.clone(), acceptance(version))));
        judge_again(cx, &mut session, &self.changes)?;
        cx.tx.save_session(&session)?;
        let data =
            json!({ "text": text::some_of(&accepted), "paths": accepted, "session": session.id });
        cx.log(Subject::default(), EventKind::ChangesAccepted, data)?;
        Ok(Self::Reply { accepted })
    }
}
