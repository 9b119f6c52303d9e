//! What the `notify` command has not been given yet.
//!
//! Finding it only reads, so that it keeps no hook waiting. A short write then decides which of several senders may
//! send each piece.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::items::{Item, ItemKind};
use super::list;
use crate::domain::{Mission, Result, Timestamp};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

/// A mission that ended longer ago than this did so before notifications were switched on.
const RECENT_MS: i64 = 600_000;

const CALLERS: Callers = Callers::Administrator {
    verb: "send notifications",
    subject: "Sending notifications",
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unsent {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct News {
    /// Each with the key under which it is claimed.
    pub items: Vec<(String, Item)>,
}

impl Operation for Unsent {
    const NAME: &str = "news_list";
    const ABOUT: &str =
        "The inbox's items and the ended missions that nobody has been notified of.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = CALLERS;
    type Reply = News;

    fn apply(&self, cx: &Context) -> Result<News, Abort> {
        let ended = cx
            .tx
            .missions_ended_since(Timestamp(cx.now.0 - RECENT_MS))?;
        let all = list::List {}
            .apply(cx)?
            .items
            .into_iter()
            .chain(ended.into_iter().map(of_ended));
        let mut items = Vec::new();
        for item in all {
            // Ids repeat between projects. A day's or a subscription's limit is one piece of news for all of them.
            let spans_projects = item.kind == ItemKind::Limit && item.mission_id.is_none();
            let key = if spans_projects {
                item.key.clone()
            } else {
                format!("{} in {}", item.key, cx.request.scope.0)
            };
            if !cx.tx.is_notified(&key)? {
                items.push((key, item));
            }
        }
        Ok(News { items })
    }
}

fn of_ended(mission: Mission) -> Item {
    let id = mission.id;
    Item {
        mission_id: Some(id),
        text: Some(mission.objective),
        ..Item::new(
            ItemKind::Mission,
            format!("mission {id}"),
            format!("{id} is {}", mission.state),
            format!("hcx report {id}"),
        )
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub key: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Claimed {
    /// False if another sender was first.
    pub is_yours: bool,
}

impl Operation for Claim {
    const NAME: &str = "news_claim";
    const ABOUT: &str = "Take on the sending of one piece of news.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = CALLERS;
    type Reply = Claimed;

    fn apply(&self, cx: &Context) -> Result<Claimed, Abort> {
        let is_yours = !cx.tx.is_notified(&self.key)?;
        if is_yours {
            cx.tx.mark_notified(&self.key)?;
        }
        Ok(Claimed { is_yours })
    }
}
