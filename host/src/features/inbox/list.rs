//! Gathers the inbox of one project.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::items::{Item, ItemKind};
use super::{approvals, limits, tasks};
use crate::config::Toolset;
use crate::domain::{Memory, MemoryState, Result};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::gates::pending_requests;

/// Candidates hold no work up, so a long list of them must not bury what does.
const MAX_CANDIDATES: u32 = 20;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Inbox {
    pub items: Vec<Item>,
    /// How many older memory candidates are left out.
    pub more_candidates: u32,
}

impl Operation for List {
    const NAME: &str = "inbox_list";
    const ABOUT: &str = "Whatever needs the person, each with the command that settles it.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Inbox;

    fn apply(&self, cx: &Context) -> Result<Inbox, Abort> {
        let mut inbox = Inbox {
            items: of_work(cx)?,
            more_candidates: 0,
        };
        inbox.items.extend(super::sessions::items(cx)?);
        if cx.settings.has(Toolset::Memory) {
            let candidates = cx
                .tx
                .memories(Some(MemoryState::Candidate), None, MAX_CANDIDATES)?;
            inbox
                .items
                .extend(candidates.into_iter().rev().map(of_candidate));
            inbox.more_candidates = cx
                .tx
                .count_memories_in(MemoryState::Candidate)?
                .saturating_sub(MAX_CANDIDATES);
        }
        Ok(inbox)
    }
}

/// The items that hold work up.
pub fn of_work(cx: &Context) -> Result<Vec<Item>> {
    let missions = cx.tx.open_missions()?;
    let requests = pending_requests::all(cx)?;
    let mut items = requests
        .iter()
        .map(|it| approvals::item(cx, it))
        .collect::<Result<Vec<_>>>()?;
    let mut started = Vec::new();
    for mission in &missions {
        for task in cx.tx.started_tasks(mission.id)? {
            // The request stands for the result, whose own judge carries on once it is answered.
            if !requests
                .iter()
                .any(|it| it.is_about_result && it.task == Some(task.id))
            {
                items.extend(tasks::item(cx, mission, &task)?);
            }
            started.push(task);
        }
    }
    items.extend(limits::items(cx, &missions, &started)?);
    items.sort_by_key(|item| item.kind);
    Ok(items)
}

pub fn of_candidate(memory: Memory) -> Item {
    let id = memory.id;
    let command = |verdict| format!("hcx memory review --{verdict} {id}");
    Item {
        id: Some(id.to_string()),
        memory_id: Some(id),
        text: Some(memory.text),
        other_command: Some(command("reject")),
        ..Item::new(
            ItemKind::Memory,
            format!("memory {id}"),
            format!("{id} is proposed as a memory"),
            command("accept"),
        )
    }
}
