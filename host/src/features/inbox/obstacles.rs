//! What keeps one session from being done. `hcx run` ends by it, since a host does not say why it has stopped.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::items::{Item, ItemKind};
use super::list;
use crate::domain::{AgentId, Code, MissionId, StopCause, ThreadId};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::gates::pending_requests;
use crate::features::limits::{holds, overview};
use crate::features::sessions::views::{self, SessionRow};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Find {
    pub session: ThreadId,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Obstacles {
    pub session: SessionRow,
    /// Why its latest turn was stopped.
    pub stop: Option<Stop>,
    /// What the inbox has of this session's, other than a limit or a verdict.
    pub items: Vec<Item>,
    pub open_mission: Option<MissionId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub cause: StopCause,
    /// Absent if the thread wound up by itself.
    pub reason: Option<String>,
    /// When the cause ends by itself, in milliseconds since 1970.
    pub until: Option<i64>,
}

impl Operation for Find {
    const NAME: &str = "session_obstacles";
    const ABOUT: &str = "What keeps a session from being done.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Obstacles;

    fn apply(&self, cx: &Context) -> Result<Obstacles, Abort> {
        let Some(session) = cx
            .tx
            .session_of(&self.session)?
            .filter(|_| overview::is_visible(cx, &self.session.to_string()))
        else {
            return Code::NotFound.refuse(
                "hcx has not heard of that session.",
                "`hcx sessions` lists them.",
            );
        };
        let threads = cx.tx.session_threads(&self.session)?;
        let root = cx.tx.agent(&AgentId::Thread(self.session.clone()))?;
        let open_mission = cx
            .tx
            .open_missions()?
            .iter()
            .map(|mission| mission.id)
            .find(|&id| root.mission == Some(id));

        let halted = holds::current(cx)?.into_iter().rfind(|hold| {
            hold.session == self.session
                && hold.seen_at >= session.updated_at
                && (hold.thread == root.id
                    || hold.cause.reach(false) == crate::domain::Reach::Session)
        });
        let stop = halted.map(|hold| Stop {
            cause: hold.cause,
            reason: Some(hold.reason),
            until: hold.until.map(|it| it.0),
        });
        let wound_up = root
            .hook_state
            .grace
            .as_ref()
            .map(|grace| grace.cause)
            .or(root
                .hook_state
                .refused_for
                .as_ref()
                .map(|(cause, _)| *cause));
        let stop = stop.or(wound_up.map(|cause| Stop {
            cause,
            reason: None,
            until: None,
        }));

        let mut requests = pending_requests::all(cx)?;
        requests.retain(|request| {
            request.asker == root.id || threads.iter().any(|thread| thread.id == request.asker)
        });
        let mut items = list::of_work(cx)?;
        items.retain(|item| match item.kind {
            ItemKind::Approval => requests
                .iter()
                .any(|request| item.id == Some(request.id.to_string())),
            ItemKind::Limit => false,
            _ => open_mission.is_some() && item.mission_id == open_mission,
        });
        Ok(Obstacles {
            session: views::row(cx, session)?,
            stop,
            items,
            open_mission,
        })
    }
}
