//! How mail moves, and what becomes of it when its recipient is gone.

use std::time::Duration;

use serde_json::json;

use super::identity::{self, is_alive};
use super::{MAX_TEXT_BYTES, MAX_WAIT_SECONDS};
use crate::domain::{
    Action, AgentId, BusName, Code, EventKind, MailStep, Member, Message, MessageId, MessageKind,
    MessageState, Result, WorkerKind,
};
use crate::engine::{Abort, Call, Context, MailWait, catch};
use crate::features::tasks::lifecycle;
use crate::protocol::queries::StillThere;
use crate::store::Mail;

/// A worker that dies sends no signal, so while others are at work a waiting poll rechecks at this
/// interval.
const WATCH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    Died,
    /// Another process takes over its name and its tasks.
    Replaced,
    /// It will not be back.
    Ended,
}

/// Makes a message with the next id. It is not stored until it is posted.
pub fn draft(
    cx: &Context,
    from: &BusName,
    to: &BusName,
    kind: MessageKind,
    text: &str,
) -> Result<Message> {
    if text.len() > MAX_TEXT_BYTES {
        return Code::TooLarge.refuse(
            format!("text is over {MAX_TEXT_BYTES} bytes."),
            "Put it in a file, and send the path.",
        );
    }
    Ok(Message {
        id: cx.tx.next_message_id()?,
        from: from.clone(),
        to: to.clone(),
        kind,
        state: MessageState::Unread,
        sent_at: cx.now,
        in_reply_to: None,
        failed: false,
        answer: None,
        claims: 0,
        text: text.into(),
    })
}

pub fn post(cx: &Context, message: Message) -> Result<MessageId> {
    move_message(cx, &message, EventKind::Mail(message.kind, MailStep::Sent))?;
    cx.tx.signal_mail(&message.to)?;
    Ok(message.id)
}

fn move_message(cx: &Context, message: &Message, event: EventKind) -> Result<()> {
    cx.tx.save_message(message)?;
    identity::log_on_bus(
        cx,
        event,
        &message.from,
        json!({ "to": message.to, "message_id": message.id }),
    )
}

pub fn claim_message(cx: &Context, message: &mut Message) -> Result<()> {
    message.state = MessageState::Claimed;
    message.claims += 1;
    move_message(
        cx,
        message,
        EventKind::Mail(message.kind, MailStep::Claimed),
    )
}

/// Undoes a claim whose message nobody has seen.
pub fn unclaim_message(cx: &Context, message: &mut Message) -> Result<()> {
    message.state = MessageState::Unread;
    message.claims = message.claims.saturating_sub(1);
    move_message(cx, message, EventKind::TaskReturned)?;
    cx.tx.signal_mail(&message.to)
}

/// Sends the recipient's reply, and marks the message as completed or failed.
pub fn answer(cx: &Context, message: &mut Message, text: &str, failed: bool) -> Result<MessageId> {
    let reply = draft(cx, &message.to, &message.from, MessageKind::Reply, text)?;
    let id = post(
        cx,
        Message {
            in_reply_to: Some(message.id),
            failed,
            ..reply
        },
    )?;
    let (state, step) = match failed {
        true => (MessageState::Failed, MailStep::Failed),
        false => (MessageState::Completed, MailStep::Completed),
    };
    message.state = state;
    message.answer = Some(id);
    move_message(cx, message, EventKind::Mail(message.kind, step))?;
    Ok(id)
}

pub fn newly_dead(cx: &Context) -> Result<Vec<Member>> {
    let mut busy = cx.tx.busy_members()?;
    busy.retain(|member| {
        member.has_died(
            is_alive(member),
            cx.environment.default_lease_seconds,
            cx.now,
        )
    });
    Ok(busy)
}

/// Takes the members that have died off the bus. Every operation on the bus does this first, so
/// that it needs no daemon.
pub fn reap(cx: &Context) -> Result<()> {
    newly_dead(cx)?
        .iter_mut()
        .try_for_each(|member| retire(cx, member, Departure::Died, "died"))
}

/// Takes a member off the bus. Each task that it leaves goes back to its inbox, or to its sender.
pub fn retire(cx: &Context, member: &mut Member, departure: Departure, cause: &str) -> Result<()> {
    let name = member.name.clone();
    member.ended = Some(cause.into());
    member.process = None;
    cx.tx.save_member(member)?;
    identity::log_on_bus(cx, EventKind::AgentEnded, &name, json!({ "text": cause }))?;
    cx.tx.signal_mail(&name)?;
    let may_return = member
        .kind()
        .is_none_or(|kind| kind == WorkerKind::Persistent)
        && departure != Departure::Ended;
    let mut open = cx.tx.claimed_tasks(&name)?;
    if member.worker.is_some() || !may_return {
        open.extend(cx.tx.unread(&name, Mail::Tasks)?);
    }
    for id in open {
        let mut task = cx.tx.message(id)?;
        let is_spent = departure == Departure::Died && task.claims >= cx.settings.bus.max_claims;
        if !may_return || is_spent {
            let tries = if task.claims > 1 {
                format!(" It was claimed {} times.", task.claims)
            } else {
                String::new()
            };
            answer(
                cx,
                &mut task,
                &format!("No result: {name} {cause}.{tries}"),
                true,
            )?;
            continue;
        }
        if std::mem::replace(&mut task.state, MessageState::Unread) == MessageState::Claimed {
            move_message(cx, &task, EventKind::TaskReturned)?;
        }
        if departure == Departure::Died {
            let text = format!(
                "{name} died. {id} is back in its inbox, and runs when it is started again."
            );
            post(
                cx,
                Message {
                    in_reply_to: Some(id),
                    ..draft(cx, &name, &task.from, MessageKind::Notice, &text)?
                },
            )?;
        }
    }
    free_assignment(cx, member, Action::Revoke(format!("Its worker {cause}.")))
}

/// Ends the lease that the worker's thread holds in a mission, if it still has it.
pub fn free_assignment(cx: &Context, member: &Member, action: Action) -> Result<()> {
    let Some(worker) = &member.worker else {
        return Ok(());
    };
    let (Some((id, _)), Some(thread)) = (worker.spec.assignment, worker.thread.clone()) else {
        return Ok(());
    };
    cx.within(&worker.spec.scope, |cx| {
        let mut task = cx.tx.task(id)?;
        if task.holder() == Some(&AgentId::Thread(thread)) {
            lifecycle::advance_unasked(cx, &mut task, action)
        } else {
            Ok(())
        }
    })
}

/// [`reap`], for a request that only reads. If the ledger is read-only here, the next writer does
/// it.
pub fn reap_if_needed(call: &Call) -> Result<(), Abort> {
    if !call.read(|cx| Ok(newly_dead(cx)?))?.is_empty()
        && let Err(error) = catch(call.record(|cx| Ok(reap(cx)?)))?
    {
        tracing::debug!("the dead were left on the bus: {error}");
    }
    Ok(())
}

pub fn has_waited(call: &Call) -> Result<bool> {
    Ok(call.request.answers.get(&StillThere {})?.is_some())
}

/// Has the request wait until `is_due` holds for the caller, or the time is up.
pub fn await_mail(
    call: &Call,
    seconds: Option<f64>,
    is_due: impl Fn(&Context, &Member) -> Result<bool>,
) -> Result<(), Abort> {
    let Ok(time) = Duration::try_from_secs_f64(seconds.unwrap_or(0.0).min(MAX_WAIT_SECONDS)) else {
        return Code::InvalidArgument.refuse("wait_seconds is negative.", "Give 0 or more.");
    };
    if time.is_zero() || has_waited(call)? {
        return reap_if_needed(call);
    }
    reap_if_needed(call)?;
    let (name, is_due, others_work) = call.read(|cx| {
        let me = identity::own_member(cx)?;
        let is_due = is_due(cx, &me)?;
        let others_work = cx.tx.has_busy_member_besides(&me.name)?;
        Ok((me.name, is_due, others_work))
    })?;
    let left = time.saturating_sub(
        call.waiting_since
            .map_or(Duration::ZERO, |since| since.elapsed()),
    );
    if is_due || left.is_zero() {
        // This query sends the request back to its client even on the same machine. The client
        // sends it again only if its caller is still waiting, so no mail is claimed for one
        // that has gone.
        return Err(Abort::NeedsQuery(Box::new(StillThere {}.into())));
    }
    let at_most = left.min(if others_work { WATCH } else { WATCH * 5 });
    Err(MailWait { name, at_most }.into())
}
