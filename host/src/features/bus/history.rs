//! What has happened on the bus.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mail::MessageView;
use super::{DATA_NOTE, delivery, identity};
use crate::domain::text::clip;
use crate::domain::{BusName, Code, Message, MessageId, MessageKind, MessageState, Result};
use crate::engine::reply::Paged;
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};
use crate::store::damaged;

const MAX_LISTED_TEXT_BYTES: usize = 200;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tracked {
    #[serde(flatten)]
    pub view: MessageView,
    pub to: BusName,
    pub state: MessageState,
    pub sent_at: String,
    pub claims: u32,
    pub result: Option<String>,
}

impl Tracked {
    fn of(cx: &Context, message: Message, text_bytes: usize) -> Result<Self> {
        let result = message
            .answer
            .map(|id| cx.tx.message(id))
            .transpose()?
            .map(|reply| clip(&reply.text, text_bytes));
        let to = message.to.clone();
        let state = message.state;
        let sent_at = message.sent_at.to_string();
        let claims = message.claims;
        let view = Message {
            text: clip(&message.text, text_bytes),
            ..message
        }
        .into();
        Ok(Self {
            view,
            to,
            state,
            sent_at,
            claims,
            result,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    pub message_id: MessageId,
    pub offset: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    note: String,
    #[serde(flatten)]
    pub message: Tracked,
}

impl Operation for Get {
    const NAME: &str = "message_get";
    const ABOUT: &str = "Read a message, whether it was read, and its result.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = super::CALLERS;
    type Reply = Paged<Found>;

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        delivery::reap_if_needed(call)
    }

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let message = cx.tx.message(self.message_id)?;
        if identity::viewer(cx)?
            .is_some_and(|viewer| !viewer.covers(&message.from) && !viewer.covers(&message.to))
        {
            return Code::Forbidden.refuse(
                format!("{} is between other agents.", message.id),
                "Check the id.",
            );
        }
        Ok(Paged::new(
            Found {
                note: DATA_NOTE.into(),
                message: Tracked::of(cx, message, usize::MAX)?,
            },
            self.offset,
        )?)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    #[default]
    Tasks,
    Messages,
    Events,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Activity {
    pub show: Option<Listing>,
    pub limit: Option<u32>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct History {
    note: Option<String>,
    pub tasks: Option<Vec<Tracked>>,
    pub messages: Option<Vec<Tracked>>,
    pub events: Option<Vec<BusEvent>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BusEvent {
    pub seq: i64,
    pub at: String,
    pub kind: String,
    pub agent: BusName,
    pub to: Option<BusName>,
    pub message_id: Option<MessageId>,
    pub text: Option<String>,
}

impl Operation for Activity {
    const NAME: &str = "bus_activity";
    const ABOUT: &str = "List your and your workers' history, newest first.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = super::CALLERS;
    type Reply = History;

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        delivery::reap_if_needed(call)
    }

    fn apply(&self, cx: &Context) -> Result<History, Abort> {
        let viewer = identity::viewer(cx)?;
        let limit = cx.row_limit(self.limit.unwrap_or(20));
        let tracked = |kind| {
            let ids = cx
                .tx
                .latest_messages(viewer.as_ref(), kind, limit)?
                .into_iter();
            ids.map(|id| Tracked::of(cx, cx.tx.message(id)?, MAX_LISTED_TEXT_BYTES))
                .collect::<Result<_>>()
                .map(Some)
        };
        let none = History {
            note: Some(DATA_NOTE.into()),
            ..History::default()
        };
        Ok(match self.show.unwrap_or_default() {
            Listing::Tasks => History {
                tasks: tracked(Some(MessageKind::Task))?,
                ..none
            },
            Listing::Messages => History {
                messages: tracked(None)?,
                ..none
            },
            Listing::Events => {
                let events = cx
                    .tx
                    .bus_events(viewer.as_ref(), limit)?
                    .into_iter()
                    .map(|stored| {
                        let mut row = stored.event.data.clone();
                        let event = stored.event;
                        row["seq"] = stored.seq.into();
                        row["at"] = event.at.to_string().into();
                        row["kind"] = event.kind.to_string().into();
                        serde_json::from_value(row).map_err(damaged)
                    });
                History {
                    events: Some(events.collect::<Result<_, _>>()?),
                    ..none
                }
            }
        })
    }
}
