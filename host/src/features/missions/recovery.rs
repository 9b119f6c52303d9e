//! Where a mission stands, for an agent that has lost its context.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::summary::Summary;
use crate::conventions::Conventions;
use crate::domain::text::clip;
use crate::domain::{AgentId, Mission, MissionId, MissionState, Result, State, Task, TaskId};
use crate::engine::reply::{PAGE_BYTES, json_bytes, listed};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::roles::{self, RoleOffer};
use crate::features::tasks::views::{self, Line};
use crate::features::tasks::{authority, briefs};
use crate::store::EventFilter;

/// Each list shows at most this many tasks. `counts` has the totals.
const MAX_LINES: u32 = 12;
const RECENT_EVENTS: u32 = 10;
const MAX_EVENT_TEXT_BYTES: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    mission_id: Option<MissionId>,
    after_event: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Recovery {
    #[serde(flatten)]
    mission: Summary,
    objective: String,
    success_criteria: Option<Vec<String>>,
    next_step: String,
    /// The roles that the caller may allocate tasks to.
    roles: Option<Vec<RoleOffer>>,
    counts: BTreeMap<State, u32>,
    awaiting_review: Vec<Line>,
    rejected: Vec<Line>,
    ready: Vec<Line>,
    running: Vec<Line>,
    pending: Vec<Line>,
    failed: Vec<Line>,
    done: Vec<Line>,
    pub events: Vec<EventLine>,
    /// The value of `after_event` for the next page. Absent when there are no more events.
    next_event: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub struct EventLine {
    seq: i64,
    kind: String,
    task_id: Option<TaskId>,
    actor: Option<AgentId>,
    text: Option<String>,
}

impl Operation for Snapshot {
    const NAME: &str = "recovery_snapshot";
    const ABOUT: &str = "Learn where a mission stands and what to do next.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Recovery;

    fn apply(&self, cx: &Context) -> Result<Recovery, Abort> {
        Ok(summarize(
            cx,
            &authority::mission_or_own(cx, self.mission_id)?,
            self.after_event,
        )?)
    }
}

pub fn summarize(cx: &Context, mission: &Mission, after_event: Option<u32>) -> Result<Recovery> {
    use State::*;
    let tasks = |states: &[State]| -> Result<Vec<_>> {
        let found = states
            .iter()
            .map(|&state| cx.tx.tasks_in_state(mission.id, state, MAX_LINES));
        Ok(found
            .collect::<Result<Vec<_>>>()?
            .concat()
            .into_iter()
            .take(MAX_LINES as usize)
            .collect())
    };
    let lines = |tasks: Vec<_>| {
        tasks
            .iter()
            .map(|task| views::line(cx, task))
            .collect::<Result<Vec<_>>>()
    };
    let (rejected, ready) = tasks(&[Ready])?
        .into_iter()
        .partition(|task| !task.progress.rejections.is_empty());
    let counts = cx.tx.count_by_state(mission.id)?;
    let mut recovery = Recovery {
        mission: mission.into(),
        objective: mission.objective.clone(),
        success_criteria: listed(mission.success_criteria.clone()),
        next_step: next_step(
            cx,
            mission,
            &counts,
            &tasks(&[Verified, Checked, Candidate, Blocked, Ready])?,
        ),
        roles: roles::offered_to_caller(cx)?,
        counts,
        awaiting_review: lines(tasks(&[Verified, Checked, Candidate])?)?,
        rejected: lines(rejected)?,
        ready: lines(ready)?,
        running: lines(tasks(&[Blocked, Running, Leased])?)?,
        pending: lines(tasks(&[Pending])?)?,
        failed: lines(tasks(&[Failed])?)?,
        done: lines(tasks(&[Committed])?)?,
        events: vec![],
        next_event: None,
    };
    let page = cx.environment.event_page_size;
    let filter = EventFilter {
        mission: Some(mission.id),
        task: None,
        after: after_event.map(i64::from),
    };
    let events = cx.tx.events(
        filter,
        if after_event.is_some() {
            page + 1
        } else {
            page.min(RECENT_EVENTS)
        },
    )?;
    let mut bytes = json_bytes(&recovery);
    for stored in events {
        let seq = stored.seq;
        let event = stored.event;
        let text = event.data["text"]
            .as_str()
            .map(|text| clip(text, MAX_EVENT_TEXT_BYTES));
        let line = EventLine {
            seq,
            kind: event.kind.to_string(),
            task_id: event.subject.task,
            actor: event.actor,
            text,
        };
        bytes += json_bytes(&line);
        if !recovery.events.is_empty()
            && (bytes > PAGE_BYTES || recovery.events.len() == page as usize)
        {
            recovery.next_event = recovery.events.last().map(|last| last.seq);
            break;
        }
        recovery.events.push(line);
    }
    Ok(recovery)
}

/// `waiting` holds the first of the tasks that wait for a verdict, an answer or an agent.
fn next_step(
    cx: &Context,
    mission: &Mission,
    counts: &BTreeMap<State, u32>,
    waiting: &[Task],
) -> String {
    let Conventions {
        spawn_tool,
        wait_tool,
        wake_tool,
        ..
    } = cx.conventions();
    let is_for_the_person = |task: &Task| task.open_question().is_some() || task.awaits_operator();
    let any = |states: &[State]| states.iter().any(|state| counts.contains_key(state));
    match mission.state {
        MissionState::Completed | MissionState::Cancelled => {
            "Nothing: the mission has ended.".into()
        }
        MissionState::Paused => {
            "End your turn. The user resumes it with `hcx mission resume`.".into()
        }
        _ if waiting.iter().any(is_for_the_person) && waiting.iter().all(is_for_the_person) => {
            format!(
                "Settle each `question` if you can, then wake its agent with {wake_tool}, or \
                 spawn it. Leave the rest to the user, who has `hcx inbox`."
            )
        }
        _ if any(&[State::Candidate, State::Checked, State::Verified]) => {
            "Each result's parent judges it with result_verify, or commits a verified one with \
             task_commit."
                .into()
        }
        _ if any(&[State::Ready]) => {
            format!(
                "Each ready or rejected task's parent calls {spawn_tool} with its `spawn`, \
                 top-level tasks first."
            )
        }
        _ if any(&[State::Blocked]) => {
            format!("Remove what blocks the task, then wake its agent with {wake_tool}.")
        }
        _ if any(&[State::Leased, State::Running]) => format!("Call {wait_tool}."),
        _ if any(&[State::Pending, State::Failed]) => "Replace the tasks that failed or were \
                                                       cancelled, with task_allocate and \
                                                       task_supersede."
            .into(),
        _ if counts.is_empty() => "Split the work with task_allocate.".into(),
        _ => "If the objective is met, call mission_close. Otherwise allocate what is missing."
            .into(),
    }
}

pub fn director_brief(cx: &Context, mission: &Mission) -> Result<String> {
    let own_prefix = cx.conventions().own_prefix;
    let mut recovery = summarize(cx, mission, None)?;
    recovery.events.clear();
    recovery.roles = None;
    let guidance = format!(
        "You direct hcx mission {}. Do not redo what is done. hcx's tools are named \
         {own_prefix}<tool>.\n{} Finish with mission_close({{outcome:\"completed\"}}).",
        mission.id,
        briefs::delegating(cx, Mission::DIRECTOR_ROLE).unwrap_or_default(),
    );
    Ok(briefs::compose(
        guidance,
        "Your mission:",
        json!(recovery),
        None,
    ))
}
