//! Who held which task when, and what was spent meanwhile.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, Duty, EventKind, MissionId, Result, State, TaskId, Timestamp};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::store::{EventFilter, SpendingBucket};

const EVENTS_PER_READ: u32 = 5_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Timeline {
    mission_id: MissionId,
}

#[derive(Serialize, JsonSchema)]
pub struct History {
    from: Timestamp,
    to: Timestamp,
    spans: Vec<Span>,
    spending: Vec<SpendingBucket>,
}

#[derive(Serialize, JsonSchema)]
struct Span {
    task_id: TaskId,
    agent: AgentId,
    #[schemars(with = "String")]
    duty: Duty,
    from: Timestamp,
    /// Absent while the agent still holds the task.
    to: Option<Timestamp>,
    /// The kind of the event that ended the span.
    ending: Option<String>,
}

impl Operation for Timeline {
    const NAME: &str = "mission_timeline";
    const ABOUT: &str = "A mission's spans of work, and its spending over time.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = History;

    fn apply(&self, cx: &Context) -> Result<History, Abort> {
        let account = cx.tx.mission(self.mission_id)?.account;
        let mut spans = Vec::<Span>::new();
        let mut open = HashMap::<_, usize>::new();
        let mut after = Some(0);
        while after.is_some() {
            let events = cx.tx.events(
                EventFilter {
                    mission: Some(self.mission_id),
                    task: None,
                    after,
                },
                EVENTS_PER_READ,
            )?;
            after = events.last().map(|last| last.seq);
            for event in events.into_iter().map(|stored| stored.event) {
                let (Some(task_id), Some(state)) = (
                    event.subject.task,
                    State::deserialize(&event.data["state"]).ok(),
                ) else {
                    continue;
                };
                let duty = match state {
                    State::Leased | State::Running => Some(Duty::Work),
                    _ => (event.kind == EventKind::TaskClaimed).then_some(Duty::Review),
                };
                if let (Some(duty), Some(agent), false) =
                    (duty, event.actor, open.contains_key(&task_id))
                {
                    open.insert(task_id, spans.len());
                    spans.push(Span {
                        task_id,
                        agent,
                        duty,
                        from: event.at,
                        to: None,
                        ending: None,
                    });
                } else if duty.is_none()
                    && let Some(index) = open.remove(&task_id)
                {
                    spans[index].to = Some(event.at);
                    spans[index].ending = Some(event.kind.to_string());
                }
            }
        }
        let from = account.started_at.unwrap_or(cx.now);
        let to = account.ended_at.unwrap_or(cx.now);
        Ok(History {
            from,
            to,
            spans,
            spending: cx.tx.spending_history(self.mission_id)?,
        })
    }
}
