//! The sessions that were let go with a failing check, or with a change that may not stand.

use super::items::{Item, ItemKind};
use crate::domain::{Result, Session};
use crate::engine::Context;
use crate::features::limits::overview::is_visible;

pub fn items(cx: &Context) -> Result<Vec<Item>> {
    let waiting = cx.tx.waiting_sessions()?.into_iter();
    Ok(waiting
        .filter(|session| is_visible(cx, &session.thread.to_string()))
        .filter_map(item)
        .collect())
}

fn item(Session { id, verdict, .. }: Session) -> Option<Item> {
    let verdict = verdict?;
    let (title, command) = match verdict.failure() {
        Some(check) => (
            format!("{id} ended with check {} failing", check.name),
            "hcx check".into(),
        ),
        None => (
            format!("{id} made a change that needs your consent"),
            format!("hcx accept {id} PATH"),
        ),
    };
    Some(Item {
        id: Some(id.to_string()),
        text: verdict.failure().and_then(|check| check.tail.clone()),
        reason: verdict.objection.clone(),
        other_command: Some(format!("hcx revert {id}")),
        ..Item::new(
            ItemKind::Check,
            format!("check {id} {}", verdict.tree),
            title,
            command,
        )
    })
}
