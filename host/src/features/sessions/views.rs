//! How sessions are shown.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::turns;
use crate::domain::text::clip;
use crate::domain::{
    AgentId, Code, HostId, MissionId, Period, Result, Session, SessionId, Spent, ThreadId,
    Timestamp, TurnKey, Verdict,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::limits::overview::is_visible;
use crate::store::EventFilter;

const MAX_LISTED_PROMPT_BYTES: usize = 300;
const MAX_PROMPT_BYTES: usize = 4_000;
const MAX_TURNS: u32 = 2_000;
/// A turn whose end was never heard of counts as running for this long after its last response.
const RUNNING_MS: u64 = 1_800_000;
/// How many of the latest sessions are searched for the latest work in a worktree.
const SEARCHED: u32 = 100;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub tokens: u64,
    pub cached_tokens: u64,
    pub cost_usd: f64,
    /// Whether a model with no known price is part of it.
    pub is_estimate: bool,
}

impl From<Spent> for Figures {
    fn from(spent: Spent) -> Self {
        Self {
            tokens: spent.tokens,
            cached_tokens: spent.cached_tokens,
            cost_usd: spent.cost_micro_usd as f64 / 1e6,
            is_estimate: spent.unpriced_tokens > 0,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SessionRow {
    pub id: SessionId,
    /// Its host's id for it, by which it is resumed.
    pub thread: ThreadId,
    pub host: HostId,
    pub worktree: Option<String>,
    pub started_at: String,
    /// When its latest turn began.
    pub updated_at: String,
    pub is_running: bool,
    /// Its first, where prompts are captured.
    pub prompt: Option<String>,
    pub turns: u32,
    #[serde(flatten)]
    pub spent: Figures,
    pub files: u32,
    pub verdict: Option<Verdict>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TurnRow {
    pub turn: u32,
    pub key: TurnKey,
    pub started_at: String,
    pub seconds: Option<u64>,
    pub prompt: Option<String>,
    #[serde(flatten)]
    pub spent: Figures,
    pub mission_id: Option<MissionId>,
    pub files: u32,
    pub verdict: Option<Verdict>,
}

pub fn row(cx: &Context, session: Session) -> Result<SessionRow> {
    let root = AgentId::Thread(session.thread.clone());
    let first = cx.tx.turns(session.id, 1)?.pop();
    let prompt = first
        .map(|turn| cx.tx.prompt_of(&root, &turn, cx.now))
        .transpose()?
        .flatten();
    let is_running = session.is_running && {
        let heard_at = cx
            .tx
            .tally(Period::Session, session.thread.to_string())?
            .updated_at
            .max(session.updated_at);
        cx.now.milliseconds_since(heard_at) < RUNNING_MS
    };
    Ok(SessionRow {
        spent: turns::spent(cx, &session)?.into(),
        id: session.id,
        thread: session.thread,
        host: session.host,
        worktree: session.workplace.map(|it| it.root.display().to_string()),
        started_at: session.started_at.to_string(),
        updated_at: session.updated_at.to_string(),
        is_running,
        prompt: prompt.map(|text| clip(&text, MAX_LISTED_PROMPT_BYTES)),
        turns: session.turns,
        files: session.files,
        verdict: session.verdict,
    })
}

/// On a team's server, a token sees only its own sessions, unless it is an operator's.
fn latest(cx: &Context, limit: u32) -> Result<Vec<Session>> {
    let token = cx.request.token_name().filter(|_| !cx.is_operator());
    cx.tx.latest_sessions(token.map(ToString::to_string), limit)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub limit: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sessions {
    pub sessions: Vec<SessionRow>,
    pub has_more: bool,
}

impl Operation for List {
    const NAME: &str = "session_list";
    const ABOUT: &str = "This project's sessions, the latest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Sessions;

    fn apply(&self, cx: &Context) -> Result<Sessions, Abort> {
        let limit = cx.row_limit(self.limit);
        let sessions = latest(cx, limit + 1)?;
        let has_more = sessions.len() > limit as usize;
        let rows = sessions
            .into_iter()
            .take(limit as usize)
            .map(|session| row(cx, session));
        Ok(Sessions {
            sessions: rows.collect::<Result<_>>()?,
            has_more,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub session_id: SessionId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Story {
    pub session: SessionRow,
    /// Whether its files are on the caller's machine.
    pub is_local: bool,
    pub turns: Vec<TurnRow>,
}

impl Operation for Show {
    const NAME: &str = "session_show";
    const ABOUT: &str = "One session, turn by turn.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Story;

    fn apply(&self, cx: &Context) -> Result<Story, Abort> {
        let session = cx.tx.session(self.session_id)?;
        if !is_visible(cx, &session.thread.to_string()) {
            return Code::Forbidden.refuse(
                format!("{} is another token's.", session.id),
                "Use an operator's token.",
            );
        }
        let root = AgentId::Thread(session.thread.clone());
        let all = cx.tx.turns(session.id, MAX_TURNS)?;
        let ends = all
            .iter()
            .skip(1)
            .map(|next| next.spent_before)
            .chain([turns::spent(cx, &session)?]);
        let mut turns = Vec::new();
        for (turn, spent) in all.iter().zip(ends) {
            turns.push(TurnRow {
                turn: turn.number,
                key: turn.key,
                started_at: turn.started_at.to_string(),
                seconds: turn.ended_at.map(|end| end.seconds_since(turn.started_at)),
                prompt: cx
                    .tx
                    .prompt_of(&root, turn, cx.now)?
                    .map(|text| clip(&text, MAX_PROMPT_BYTES)),
                spent: spent.since(turn.spent_before).into(),
                mission_id: turn.mission,
                files: turn.files,
                verdict: turn.verdict.clone(),
            });
        }
        let is_local = session
            .workplace
            .as_ref()
            .zip(cx.caller.workplace.as_ref())
            .is_some_and(|(its, own)| its.machine == own.machine);
        Ok(Story {
            session: row(cx, session)?,
            is_local,
            turns,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    /// Whether to pass over the sessions that have changed no file, if there is other work.
    pub prefers_changes: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LatestWork {
    /// Absent if the latest work here is a mission, or there is none.
    pub session_id: Option<SessionId>,
}

impl Operation for Latest {
    const NAME: &str = "session_latest";
    const ABOUT: &str =
        "The latest session in the caller's worktree, unless a mission is more recent.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = LatestWork;

    fn apply(&self, cx: &Context) -> Result<LatestWork, Abort> {
        let mut here = latest(cx, SEARCHED)?;
        here.retain(|session| session.workplace == cx.caller.workplace);
        let mut missions_at = None;
        for mission in cx
            .tx
            .open_missions()?
            .into_iter()
            .chain(cx.tx.latest_missions(1)?)
        {
            let last = cx.tx.events(
                EventFilter {
                    mission: Some(mission.id),
                    ..EventFilter::default()
                },
                1,
            )?;
            missions_at = missions_at.max(last.first().map(|stored| stored.event.at));
        }
        let worked = here
            .iter()
            .filter_map(|it| Some((it.worked_at?, it)))
            .max_by_key(|(at, _)| *at);
        let mut newest: Option<(Timestamp, _)> = here
            .first()
            .map(|it| (it.updated_at.max(it.worked_at.unwrap_or_default()), it));
        if let Some((_, session)) = newest {
            let is_in_mission = cx
                .tx
                .agent(&AgentId::Thread(session.thread.clone()))?
                .mission
                .is_some();
            if is_in_mission || self.prefers_changes && (worked.is_some() || missions_at.is_some())
            {
                newest = worked;
            }
        }
        Ok(LatestWork {
            session_id: newest
                .filter(|(at, _)| Some(*at) > missions_at)
                .map(|(_, session)| session.id),
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Worktrees {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Roots {
    pub roots: Vec<std::path::PathBuf>,
}

impl Operation for Worktrees {
    const NAME: &str = "scope_worktrees";
    const ABOUT: &str = "Where on the caller's machine this project has lately been worked on.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Roots;

    fn apply(&self, cx: &Context) -> Result<Roots, Abort> {
        let mut places = Vec::new();
        for mission in cx.tx.open_missions()?.into_iter().rev() {
            places.extend(
                cx.tx
                    .trees(mission.id)?
                    .into_iter()
                    .take(1)
                    .map(|tree| tree.series.workplace),
            );
        }
        places.extend(
            latest(cx, 10)?
                .into_iter()
                .filter_map(|session| session.workplace),
        );
        places.retain(|place| {
            cx.caller
                .workplace
                .as_ref()
                .is_some_and(|own| own.machine == place.machine)
        });
        Ok(Roots {
            roots: places.into_iter().map(|place| place.root).collect(),
        })
    }
}
