//! Who held which task when, and what was spent meanwhile.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AgentId, Duty, Event, EventKind, MissionId, Result, State, TaskId, Timestamp};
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
    /// Whether the agent spent this span blocked.
    is_blocked: bool,
    /// Whether the result that ended it was rejected later.
    is_rejected: bool,
}

/// Turns a mission's events, in order, into spans.
#[derive(Default)]
struct Spans {
    all: Vec<Span>,
    /// For each task, the index of the span that has not ended, and that of the last one that ended in a result.
    open: HashMap<TaskId, usize>,
    submitted: HashMap<TaskId, usize>,
}

impl Spans {
    fn add(&mut self, event: Event) {
        let (Some(task_id), Ok(state)) =
            (event.subject.task, State::deserialize(&event.data["state"]))
        else {
            return;
        };
        if event.kind == EventKind::TaskAnswered {
            return;
        }
        let duty = match state {
            _ if state.is_held() => Some(Duty::Work),
            _ => (event.kind == EventKind::TaskClaimed).then_some(Duty::Review),
        };
        let is_blocked = state == State::Blocked;
        let open = self.open.get(&task_id).copied();
        if duty.is_some() && open.is_some_and(|index| self.all[index].is_blocked == is_blocked) {
            return;
        }
        if let Some(index) = self.open.remove(&task_id) {
            self.all[index].to = Some(event.at);
            self.all[index].ending = Some(event.kind.to_string());
            if event.kind == EventKind::ResultSubmitted {
                self.submitted.insert(task_id, index);
            }
        }
        if event.kind == EventKind::ResultRejected
            && let Some(index) = self.submitted.remove(&task_id)
        {
            self.all[index].is_rejected = true;
        }
        if let (Some(duty), Some(agent)) = (duty, event.actor) {
            self.open.insert(task_id, self.all.len());
            self.all.push(Span {
                task_id,
                agent,
                duty,
                from: event.at,
                to: None,
                ending: None,
                is_blocked,
                is_rejected: false,
            });
        }
    }
}

impl Operation for Timeline {
    const NAME: &str = "mission_timeline";
    const ABOUT: &str = "A mission's spans of work, and its spending over time.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = History;

    fn apply(&self, cx: &Context) -> Result<History, Abort> {
        let account = cx.tx.mission(self.mission_id)?.account;
        let mut spans = Spans::default();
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
            events
                .into_iter()
                .for_each(|stored| spans.add(stored.event));
        }
        let from = account.started_at.unwrap_or(cx.now);
        let to = account.ended_at.unwrap_or(cx.now);
        Ok(History {
            from,
            to,
            spans: spans.all,
            spending: cx.tx.spending_history(self.mission_id)?,
        })
    }
}
