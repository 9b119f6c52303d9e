//! Records that a turn has begun or ended, and how many files it has changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    AgentId, HookKind, Period, Result, Session, SessionId, Spent, ThreadId, Turn, TurnKey,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::protocol::{ClientEffect, HookCall};

/// What the session has used so far.
pub fn spent(cx: &Context, session: &Session) -> Result<Spent> {
    let tally = Spent::of(
        &cx.tx
            .tally(Period::Session, session.thread.to_string())?
            .account,
    );
    Ok(if tally.tokens < session.spent.tokens {
        session.spent
    } else {
        tally
    })
}

/// A turn's records, which are made if this is the first that the ledger hears of it. The caller saves them.
pub fn find_or_begin(cx: &Context, root: &ThreadId, key: TurnKey) -> Result<(Session, Turn)> {
    let mut session = cx
        .tx
        .session_of(root)?
        .map_or_else(|| begin_session(cx, root), Ok)?;
    session.spent = spent(cx, &session)?;
    if let Some(turn) = cx.tx.turn(session.id, key)? {
        return Ok((session, turn));
    }
    session.turns += 1;
    (session.updated_at, session.is_running) = (cx.now, true);
    session.workplace.clone_from(&cx.caller.workplace);
    let turn = Turn {
        number: session.turns,
        key,
        id: None,
        started_at: cx.now,
        ended_at: None,
        spent_before: session.spent,
        mission: None,
        files: 0,
        verdict: None,
    };
    Ok((session, turn))
}

fn begin_session(cx: &Context, root: &ThreadId) -> Result<Session> {
    cx.afterwards(ClientEffect::PinScope {});
    Ok(Session {
        id: cx.tx.next_session_id()?,
        thread: root.clone(),
        host: cx.caller.thread_info.host.unwrap_or_default(),
        workplace: None,
        started_at: cx.now,
        updated_at: cx.now,
        worked_at: None,
        turns: 0,
        is_running: false,
        spent: Spent::default(),
        files: 0,
        verdict: None,
        is_waiting: false,
        accepted: Default::default(),
    })
}

pub fn save(cx: &Context, session: &Session, turn: &Turn) -> Result<()> {
    cx.tx.save_session(session)?;
    cx.tx.save_turn(session.id, turn)
}

fn set_ended(cx: &Context, session: &mut Session, turn: &mut Turn, has_ended: bool) {
    turn.ended_at = has_ended.then_some(turn.ended_at.unwrap_or(cx.now));
    if turn.number == session.turns {
        session.is_running = !has_ended;
    }
}

pub fn follow(cx: &Context, hook: &HookCall) -> Result<()> {
    let (Some(key), event) = (hook.turn, &hook.event) else {
        return Ok(());
    };
    let (mut session, mut turn) = find_or_begin(cx, &event.session, key)?;
    turn.id.clone_from(&event.turn);
    set_ended(
        cx,
        &mut session,
        &mut turn,
        matches!(event.kind, HookKind::Stop { .. }),
    );
    save(cx, &session, &turn)
}

/// The history on the agent's machine sends this whenever it has looked at a turn.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub session: ThreadId,
    pub turn: TurnKey,
    pub has_ended: bool,
    pub files: u32,
    /// What the whole session has changed, less what was undone.
    pub files_of_session: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Recorded {
    pub session_id: SessionId,
}

impl Operation for Record {
    const NAME: &str = "turn_record";
    const ABOUT: &str = "Note how many files a turn has changed, and whether it is over.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Recorded;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let root = cx.request.own_thread(self.session.clone());
        let (mut session, mut turn) = find_or_begin(cx, &root, self.turn)?;
        if self.files != turn.files {
            turn.mission = turn
                .mission
                .or(cx.tx.agent(&AgentId::Thread(root))?.mission);
            session.worked_at = turn
                .mission
                .is_none()
                .then_some(cx.now)
                .or(session.worked_at);
        }
        (turn.files, session.files) = (self.files, self.files_of_session);
        set_ended(cx, &mut session, &mut turn, self.has_ended);
        save(cx, &session, &turn)?;
        Ok(Recorded {
            session_id: session.id,
        })
    }
}
