//! Sending, reading and answering.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DATA_NOTE, MAX_TEXT_BYTES, delivery, identity, presence};
use crate::domain::{
    BusName, Code, Member, Message, MessageId, MessageKind, MessageState, Result, Text, WorkerKind,
};
use crate::engine::reply::{PAGE_BYTES, json_bytes};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, require_writer};
use crate::store::Mail;

const DEFAULT_LIMIT: u32 = 20;
/// The most text that one poll returns to a command. A model gets one page.
const MAX_BATCH_BYTES: usize = 8 * MAX_TEXT_BYTES;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sendable {
    Task,
    Message,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    pub to: BusName,
    pub text: Text,
    #[serde(rename = "type")]
    pub kind: Option<Sendable>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sent {
    pub message_id: MessageId,
    /// The same as `message_id`, if the message is a task.
    pub task_id: Option<MessageId>,
    pub from: BusName,
    pub to: BusName,
    pub online: bool,
}

impl Operation for Send {
    const NAME: &str = "message_send";
    const ABOUT: &str = "Write to an agent in another process. A task is tracked until it is answered; workers run only tasks.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    const BULK: &[&str] = &["text"];
    const IDEMPOTENT: bool = false;
    type Reply = Sent;

    fn apply(&self, cx: &Context) -> Result<Sent, Abort> {
        let me = presence::check_in(cx)?;
        let to = identity::resolve(cx, &me.name, &self.to)?;
        let is_task = matches!(self.kind, Some(Sendable::Task));
        if is_task && to.kind() == Some(WorkerKind::Once) {
            return Code::InvalidState.refuse(
                format!("{} was started for one task alone.", to.name),
                "Start a worker for this one.",
            );
        }
        if is_task {
            super::worker_gates::ask_to_employ(cx, &to)?;
        }
        let kind = if is_task {
            MessageKind::Task
        } else {
            MessageKind::Message
        };
        let message_id = delivery::post(
            cx,
            delivery::draft(cx, &me.name, &to.name, kind, &self.text.0)?,
        )?;
        let online = identity::is_online(cx, &to);
        if !online {
            cx.warn(format!(
                "{} is offline. This stays unread until it is back.",
                to.name
            ));
        } else if to.has_a_loop() && !is_task {
            cx.warn(format!("{} sees this only during its next task.", to.name));
        }
        Ok(Sent {
            message_id,
            task_id: is_task.then_some(message_id),
            from: me.name,
            to: to.name,
            online,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    pub wait_seconds: Option<f64>,
    pub limit: Option<NonZeroU32>,
    pub claim: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Inbox {
    pub note: Option<String>,
    pub messages: Vec<MessageView>,
    /// How many more are unread.
    pub more: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MessageView {
    pub message_id: MessageId,
    pub from: BusName,
    #[serde(rename = "type")]
    pub kind: MessageKind,
    pub in_reply_to: Option<MessageId>,
    pub failed: Option<bool>,
    pub text: String,
}

impl From<Message> for MessageView {
    fn from(it: Message) -> Self {
        let failed = it.failed.then_some(true);
        Self {
            message_id: it.id,
            from: it.from,
            kind: it.kind,
            in_reply_to: it.in_reply_to,
            failed,
            text: it.text,
        }
    }
}

/// Refuses a person who polls as `w` when only the worker `a.w` exists. They mean that worker, and
/// the poll would otherwise register a new agent.
fn require_no_short_name(cx: &Context) -> Result<()> {
    let (Some(name), None) = (&cx.caller.bus_name, cx.caller.id.thread()) else {
        return Ok(());
    };
    let is_short =
        cx.tx.member(name)?.is_none() && cx.tx.members()?.iter().any(|it| it.name.goes_by(name));
    if is_short {
        identity::resolve(cx, name, name).map(drop)
    } else {
        Ok(())
    }
}

/// The caller's unread mail. A worker's tasks are left out, since its loop gives each a turn of its
/// own.
pub fn own_unread(cx: &Context, me: &Member) -> Result<Vec<MessageId>> {
    let is_served =
        me.has_a_loop() && (cx.caller.id.thread().is_some() || identity::is_online(cx, me));
    cx.tx.unread(
        &me.name,
        if is_served {
            Mail::AllButTasks
        } else {
            Mail::All
        },
    )
}

impl Operation for Poll {
    const NAME: &str = "message_poll";
    const ABOUT: &str =
        "Take your unread mail, waiting up to 25 s for some. claim:false only looks.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = super::CALLERS;
    const IDEMPOTENT: bool = false;
    type Reply = Inbox;

    fn kind(&self) -> OperationKind {
        if self.claim == Some(false) {
            OperationKind::Read
        } else {
            Self::KIND
        }
    }

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        call.read(|cx| Ok(require_no_short_name(cx)?))?;
        // The caller checks in before it waits, so that others can write to it and see it online
        // meanwhile.
        if self.wait_seconds > Some(0.0)
            && call.waiting_since.is_none()
            && !delivery::has_waited(call)?
            && require_writer(call.request).is_ok()
        {
            call.record(|cx| Ok(presence::check_in(cx)?))?;
        }
        delivery::await_mail(call, self.wait_seconds, |cx, me| {
            Ok(!own_unread(cx, me)?.is_empty())
        })
    }

    fn apply(&self, cx: &Context) -> Result<Inbox, Abort> {
        let claims = self.kind() != OperationKind::Read;
        let unread = own_unread(
            cx,
            &if claims {
                presence::check_in(cx)?
            } else {
                identity::own_member(cx)?
            },
        )?;
        let room = if cx.request.is_for_a_model() {
            PAGE_BYTES
        } else {
            MAX_BATCH_BYTES
        };
        let mut messages = Vec::new();
        let mut bytes = 0;
        for &id in unread
            .iter()
            .take(self.limit.map_or(DEFAULT_LIMIT, u32::from) as usize)
        {
            let mut message = cx.tx.message(id)?;
            let view = MessageView::from(message.clone());
            bytes += json_bytes(&view);
            // Only what is really shown is claimed.
            if bytes > room && !messages.is_empty() {
                break;
            } else if bytes > room {
                cx.warn(format!(
                    "If {id} is truncated, message_get with offset:0 reads it whole."
                ));
            }
            if claims {
                delivery::claim_message(cx, &mut message)?;
            }
            messages.push(view);
        }
        let note = (!messages.is_empty()).then(|| DATA_NOTE.into());
        let more = unread.len() - messages.len();
        Ok(Inbox {
            note,
            messages,
            more: Some(more).filter(|&more| more > 0),
        })
    }
}

/// For a command that has claimed mail, and then could not print it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Return {
    pub message_ids: Vec<MessageId>,
}

impl Operation for Return {
    const NAME: &str = "message_return";
    const ABOUT: &str = "Put claimed mail back in the inbox.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = super::CALLERS;
    const BULK: &[&str] = &["message_ids"];
    type Reply = serde_json::Value;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let me = presence::check_in(cx)?;
        for &id in &self.message_ids {
            let mut message = cx.tx.message(id)?;
            if message.to == me.name && message.state == MessageState::Claimed {
                delivery::unclaim_message(cx, &mut message)?;
            }
        }
        Ok(serde_json::json!({}))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub message_id: MessageId,
    pub text: Text,
    pub failed: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Replied {
    pub message_id: MessageId,
    pub to: BusName,
}

impl Operation for Reply {
    const NAME: &str = "message_reply";
    const ABOUT: &str = "Answer a message, which ends its task.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = super::CALLERS;
    const BULK: &[&str] = &["text"];
    type Reply = Replied;

    fn apply(&self, cx: &Context) -> Result<Replied, Abort> {
        let me = presence::check_in(cx)?;
        let failed = self.failed == Some(true);
        let mut message = cx.tx.message(self.message_id)?;
        if message.to != me.name {
            let problem = format!(
                "{} was sent to {}, and you are {}.",
                message.id, message.to, me.name
            );
            return Code::Forbidden.refuse(problem, "Leave it to its recipient.");
        }
        let message_id = match message.answer.map(|id| cx.tx.message(id)).transpose()? {
            None => delivery::answer(cx, &mut message, &self.text.0, failed)?,
            Some(first) if (&first.text, first.failed) == (&self.text.0, failed) => first.id,
            Some(first) => {
                let problem = format!("{} was already answered, by {}.", message.id, first.id);
                return Code::InvalidState.refuse(problem, "Send a new message instead.");
            }
        };
        Ok(Replied {
            message_id,
            to: message.from,
        })
    }
}
