//! The requests that policies have left to the person.

use super::items::{Item, ItemKind};
use crate::domain::{Approval, Result};
use crate::engine::Context;
use crate::features::tasks::names;

pub fn item(cx: &Context, approval: &Approval) -> Result<Item> {
    let id = approval.id;
    let asker = match approval.asker.thread() {
        Some(thread) => names::of_thread(cx, thread)?,
        None => approval.asker.to_string(),
    };
    Ok(Item {
        id: Some(id.to_string()),
        seen: Some(super::seen::of_request(approval)),
        mission_id: approval.mission,
        task_id: approval.task,
        text: Some(approval.text.clone()),
        reason: Some(approval.reason.clone()),
        other_command: Some(format!("hcx reject {id} REASON")),
        may_be_remembered: approval.exact.is_some().then_some(true),
        ..Item::new(
            ItemKind::Approval,
            format!("approval {id}"),
            format!("{asker} wants to {}", approval.action),
            format!("hcx approve {id}"),
        )
    })
}
