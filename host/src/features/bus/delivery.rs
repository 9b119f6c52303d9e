//! How mail moves, and what becomes of it when its recipient is gone.

use std::time::{Duration, Instant};

use serde_json::json;

use super::identity::is_alive;
use super::{MAX_TEXT_BYTES, MAX_WAIT_SECONDS};
use crate::domain::{
    Action, AgentId, BusName, Code, Member, Message, MessageId, MessageKind, MessageState, Result,
    WorkerKind,
};
use crate::engine::{Abort, Call, Context, catch};
use crate::protocol::queries::StillThere;
use crate::store::{Mail, MailSignal};

/// A death rings no signal, so while someone is at work a waiter looks this often.
const WATCH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    Died,
    /// Another process takes over its name and its tasks.
    Replaced,
    /// It will not be back.
    Ended,
}

impl Context<'_> {
    /// An unsent message.
    pub fn draft(
        &self,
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
            id: self.tx.next_message_id()?,
            from: from.clone(),
            to: to.clone(),
            kind,
            state: MessageState::Unread,
            sent_at: self.now,
            in_reply_to: None,
            failed: false,
            answer: None,
            claims: 0,
            text: text.into(),
        })
    }

    pub fn post(&self, message: Message) -> Result<MessageId> {
        self.move_message(&message, &format!("{}_sent", message.kind))?;
        self.wake(&message.to);
        Ok(message.id)
    }

    pub fn wake(&self, name: &BusName) {
        let home = self.environment.home.clone();
        let name = name.clone();
        self.call
            .after_transaction(move || MailSignal::send(&home, &name));
    }

    fn move_message(&self, message: &Message, event: &str) -> Result<()> {
        self.tx.save_message(message)?;
        self.log_on_bus(
            event,
            &message.from,
            json!({ "to": message.to, "message_id": message.id }),
        )
    }

    pub fn claim_message(&self, message: &mut Message) -> Result<()> {
        (message.state, message.claims) = (MessageState::Claimed, message.claims + 1);
        self.move_message(message, &format!("{}_claimed", message.kind))
    }

    /// Replies for the recipient, which archives the message and ends its task.
    pub fn answer(&self, message: &mut Message, text: &str, failed: bool) -> Result<MessageId> {
        let reply = self.draft(&message.to, &message.from, MessageKind::Reply, text)?;
        let id = self.post(Message {
            in_reply_to: Some(message.id),
            failed,
            ..reply
        })?;
        (message.state, message.answer) = (
            if failed {
                MessageState::Failed
            } else {
                MessageState::Completed
            },
            Some(id),
        );
        self.move_message(message, &format!("{}_{}", message.kind, message.state))?;
        Ok(id)
    }

    fn newly_dead(&self) -> Result<Vec<Member>> {
        let mut busy = self.tx.busy_members()?;
        busy.retain(|member| {
            member.has_died(
                is_alive(member),
                self.environment.default_lease_seconds,
                self.now,
            )
        });
        Ok(busy)
    }

    /// Whoever uses the bus does this first, so that it needs no daemon.
    pub fn reap(&self) -> Result<()> {
        self.newly_dead()?
            .iter_mut()
            .try_for_each(|member| self.retire(member, Departure::Died, "died"))
    }

    /// Takes a member off the bus. Each task that it leaves goes back to its inbox, or to its sender.
    pub fn retire(&self, member: &mut Member, departure: Departure, cause: &str) -> Result<()> {
        let name = member.name.clone();
        (member.ended, member.process) = (Some(cause.into()), None);
        self.tx.save_member(member)?;
        self.log_on_bus("agent_ended", &name, json!({ "text": cause }))?;
        self.wake(&name);
        let may_return = member
            .kind()
            .is_none_or(|kind| kind == WorkerKind::Persistent)
            && departure != Departure::Ended;
        let mut open = self.tx.claimed_tasks(&name)?;
        if member.worker.is_some() || !may_return {
            open.extend(self.tx.unread(&name, Mail::Tasks)?);
        }
        for id in open {
            let mut task = self.tx.message(id)?;
            let is_spent =
                departure == Departure::Died && task.claims >= self.settings.bus.max_claims;
            if !may_return || is_spent {
                let tries = if task.claims > 1 {
                    format!(" It was claimed {} times.", task.claims)
                } else {
                    String::new()
                };
                self.answer(
                    &mut task,
                    &format!("No result: {name} {cause}.{tries}"),
                    true,
                )?;
                continue;
            }
            if std::mem::replace(&mut task.state, MessageState::Unread) == MessageState::Claimed {
                self.move_message(&task, "task_returned")?;
            }
            if departure == Departure::Died {
                let text = format!(
                    "{name} died. {id} is back in its inbox, and runs when it is started again."
                );
                self.post(Message {
                    in_reply_to: Some(id),
                    ..self.draft(&name, &task.from, MessageKind::Notice, &text)?
                })?;
            }
        }
        self.free_assignment(member, Action::Revoke(format!("Its worker {cause}.")))
    }

    /// Ends the lease that the worker's thread holds in a mission, if it still has it.
    pub fn free_assignment(&self, member: &Member, action: Action) -> Result<()> {
        let Some(worker) = &member.worker else {
            return Ok(());
        };
        let (Some((id, _)), Some(thread)) = (worker.spec.assignment, worker.thread.clone()) else {
            return Ok(());
        };
        self.within(&worker.spec.scope, |cx| {
            let mut task = cx.tx.task(id)?;
            if task.holder() == Some(&AgentId::Thread(thread)) {
                cx.advance_unasked(&mut task, action)
            } else {
                Ok(())
            }
        })
    }
}

impl Call<'_> {
    /// `reap`, for a request that only reads. Where the ledger is read-only, the next writer does it.
    pub fn tidy_bus(&self) -> Result<(), Abort> {
        if !self.read(|cx| Ok(cx.newly_dead()?))?.is_empty()
            && let Err(error) = catch(self.record(|cx| Ok(cx.reap()?)))?
        {
            tracing::debug!("the dead were left on the bus: {error}");
        }
        Ok(())
    }

    pub fn has_waited(&self) -> Result<bool> {
        Ok(self.request.answers.get(&StillThere {})?.is_some())
    }

    /// Sleeps until `is_due` holds for the caller, or the time is up.
    pub fn await_mail(
        &self,
        seconds: Option<f64>,
        is_due: impl Fn(&Context, &Member) -> Result<bool>,
    ) -> Result<(), Abort> {
        let Ok(time) = Duration::try_from_secs_f64(seconds.unwrap_or(0.0).min(MAX_WAIT_SECONDS))
        else {
            return Code::InvalidArgument.refuse("wait_seconds is negative.", "Give 0 or more.");
        };
        if time.is_zero() || self.has_waited()? {
            return self.tidy_bus();
        }
        let (deadline, name) = (
            Instant::now() + time,
            self.read(|cx| Ok(cx.own_member()?))?.name,
        );
        // Hung before the first look, so that nothing can arrive unheard in between.
        let signal = MailSignal::listen(&self.service.environment.home, &name)?;
        loop {
            self.tidy_bus()?;
            let (is_due, others_work) = self.read(|cx| {
                Ok((
                    is_due(cx, &cx.own_member()?)?,
                    cx.tx.busy_members()?.iter().any(|it| it.name != name),
                ))
            })?;
            let left = deadline.saturating_duration_since(Instant::now());
            if is_due || left.is_zero() {
                // The request goes back to its caller even on this machine, and returns only if the caller still waits.
                return Err(Abort::NeedsQuery(Box::new(StillThere {}.into())));
            }
            signal.wait(if others_work {
                left.min(WATCH)
            } else {
                left.min(WATCH * 5)
            });
        }
    }
}
