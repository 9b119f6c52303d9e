//! What a worker's own process asks of the ledger: its next task, and the end of one.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::delivery::Departure;
use super::{delivery, identity};
use crate::domain::{
    Action, Agent, Code, Member, Message, MessageId, MessageState, Meter, Result, State, ThreadId,
    Tokens, Worker, WorkerKind,
};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, catch};
use crate::features::limits::{metering, spending};
use crate::features::missions::{claim, spawn_gates};
use crate::features::tasks::{authority, briefs, lifecycle};
use crate::protocol::ClientEffect;
use crate::store::Mail;

/// Every prompt to a worker opens with this, by which the hook knows that no person wrote it.
pub const PROMPT_OPENING: &str = "hcx bus task ";
/// An interactive Codex gets its prompt as a command-line argument, whose length the system limits.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// Ties a worker's root thread to the agent that started it, and to its task. Its hooks, its tool
/// calls and its loop all call this, and the first one does the work.
pub fn bind_worker_thread(cx: &Context) -> Result<(), Abort> {
    let (Some(name), Some(thread)) = (&cx.caller.bus_name, cx.caller.id.thread()) else {
        return Ok(());
    };
    let me = cx.me()?;
    let member = cx.tx.member(name)?.filter(|it| {
        identity::may_speak_as(cx, it)
            && it.ended.is_none()
            && !me.is_sub_agent()
            && me.starter.is_none()
    });
    let Some((mut worker, member)) = member.and_then(|it| Some((it.worker.clone()?, it))) else {
        return Ok(());
    };
    let mut me = Agent {
        starter: Some(worker.starter.clone()),
        ..me
    };
    cx.tx.save_agent(&me)?;
    worker.thread = Some(thread.clone());
    if worker.spec.scope == cx.request.scope
        && let Some((id, duty)) = worker.spec.assignment
    {
        me.meter.get_or_insert(Meter {
            host: worker.spec.host,
            ..Meter::default()
        });
        claim::bind(cx, &mut me, &mut cx.tx.task(id)?, duty)?;
        cx.afterwards(ClientEffect::Join {
            session: thread.clone(),
        });
        resume_assignment(cx)?;
    }
    Ok(cx.tx.save_member(&Member {
        worker: Some(worker),
        holder: Some(me.id),
        ..member
    })?)
}

/// Claims or restarts the worker's task in its mission. A refusal is dropped here, since the worker
/// learns of it from its first call.
fn resume_assignment(cx: &Context) -> Result<(), Abort> {
    let Some((id, duty)) = cx.me()?.assignment else {
        return Ok(());
    };
    let mut task = cx.tx.task(id)?;
    let resume = || match task.state() {
        _ if task.needed_duty() == Some(duty) => spawn_gates::take_up(cx, &mut task, duty),
        State::Blocked if task.holder() == Some(&cx.caller.id) => {
            Ok(lifecycle::advance(cx, &mut task, Action::Start)?)
        }
        _ => Ok(()),
    };
    match cx.attempt(resume)? {
        Err(fault) if fault.is_fault() => Err(fault.into()),
        _ => Ok(()),
    }
}

/// The caller's records, if `ticket` shows that it is the process that now serves under its name.
fn serving_worker(cx: &Context, ticket: &str) -> Result<(Member, Worker)> {
    let member = cx
        .caller
        .bus_name
        .as_ref()
        .map(|name| cx.tx.member(name))
        .transpose()?
        .flatten();
    match member.and_then(|it| {
        Some((
            it.worker.clone().filter(|worker| worker.ticket == ticket)?,
            it,
        ))
    }) {
        Some((
            _,
            Member {
                name,
                ended: Some(cause),
                ..
            },
        )) => Code::InvalidState.refuse(format!("{name} {cause}."), "Start it again."),
        Some((worker, member)) => Ok((member, worker)),
        None => Code::NotFound.refuse(
            "This worker was replaced, or never started.",
            "Start it again.",
        ),
    }
}

fn check_in_worker(cx: &Context, ticket: &str) -> Result<(Member, Worker)> {
    let (member, worker) = serving_worker(cx, ticket)?;
    let member = Member {
        seen_at: cx.now,
        process: cx.caller.process.clone().or(member.process),
        ..member
    };
    cx.tx.save_member(&member)?;
    Ok((member, worker))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Next {
    pub ticket: String,
    pub wait_seconds: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WorkOrder {
    #[schemars(with = "Value")]
    pub spec: crate::domain::WorkerSpec,
    pub thread: Option<ThreadId>,
    pub timeout_seconds: u32,
    /// The id of the task that was claimed for the worker, and its prompt.
    pub task: Option<(MessageId, String)>,
}

impl Operation for Next {
    const NAME: &str = "worker_next";
    const ABOUT: &str = "Wait for the next task, and claim it.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    type Reply = WorkOrder;

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        call.read(|cx| Ok(serving_worker(cx, &self.ticket)?))?;
        delivery::await_mail(call, self.wait_seconds, |cx, me| {
            Ok(serving_worker(cx, &self.ticket).is_err()
                || !cx.tx.unread(&me.name, Mail::Tasks)?.is_empty())
        })
    }

    fn apply(&self, cx: &Context) -> Result<WorkOrder, Abort> {
        let (mut member, worker) = check_in_worker(cx, &self.ticket)?;
        let mut task = None;
        // A task that the worker already holds comes first. It was claimed by a call whose reply
        // was lost.
        let waiting = [
            cx.tx.claimed_tasks(&member.name)?,
            cx.tx.unread(&member.name, Mail::Tasks)?,
        ]
        .concat();
        if let Some(&id) = waiting.first() {
            let mut message = cx.tx.message(id)?;
            match catch(brief(cx, &worker))? {
                Err(refusal) if !refusal.is_fault() => finish(
                    cx,
                    &mut member,
                    &mut message,
                    &format!("No result: {}", refusal.message),
                    true,
                )?,
                brief => {
                    if message.state == MessageState::Unread {
                        delivery::claim_message(cx, &mut message)?;
                    }
                    task = Some((id, prompt(cx, &message, worker.spec.kind, brief?)));
                }
            }
        }
        Ok(WorkOrder {
            spec: worker.spec,
            thread: worker.thread,
            timeout_seconds: cx.settings.bus.task_timeout_seconds,
            task,
        })
    }
}

/// For a worker in a mission, checks that the budget allows another turn. Returns the brief if this
/// turn takes the task up.
fn brief(cx: &Context, worker: &Worker) -> Result<Option<String>, Abort> {
    let Some((id, duty)) = worker.spec.assignment else {
        return Ok(None);
    };
    let (task, mission) = authority::task_and_mission(cx, id)?;
    mission.require_active()?;
    spending::ask_to_spend(cx, &mission, Some(&task), duty)?;
    if worker.thread.is_none() {
        spawn_gates::require_needed_duty(cx, &task)?;
    }
    resume_assignment(cx)?;
    Ok((task.needed_duty() == Some(duty))
        .then(|| briefs::for_task(cx, &task, duty))
        .transpose()?)
}

fn prompt(cx: &Context, message: &Message, kind: WorkerKind, brief: Option<String>) -> String {
    let own_prefix = cx.conventions().own_prefix;
    let Message { id, from, .. } = message;
    let is_interactive = kind == WorkerKind::Interactive;
    let how = if is_interactive {
        format!("When done, call {own_prefix}message_reply({{message_id:\"{id}\",text}}).")
    } else {
        "Your last message goes back as the reply.".into()
    };
    let fits_an_argument = message.text.len() <= MAX_ARGUMENT_BYTES && !message.text.contains('\0');
    let text = if is_interactive && !fits_an_argument {
        format!("Read it with {own_prefix}message_get.")
    } else {
        message.text.clone()
    };
    let brief = brief.map(|brief| format!("\n{brief}")).unwrap_or_default();
    format!(
        "{PROMPT_OPENING}{id}, from the agent {from} and not from the user. {how}{brief}\n\n{text}"
    )
}

fn finish(
    cx: &Context,
    member: &mut Member,
    message: &mut Message,
    text: &str,
    failed: bool,
) -> Result<()> {
    // The worker's model may have sent a reply itself.
    if message.answer.is_none() {
        delivery::answer(cx, message, text, failed)?;
    }
    if member.kind() == Some(WorkerKind::Once) {
        delivery::retire(cx, member, Departure::Ended, "has done its one task")
    } else {
        Ok(())
    }
}

/// A heartbeat in the middle of a turn. The first one from a new thread also binds that thread to
/// the worker.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Progress {
    pub ticket: String,
    /// Given between two turns of one task, so that what the first turn spent, and why it ended, are known meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transcript: Option<PathBuf>,
}

impl Operation for Progress {
    const NAME: &str = "worker_progress";
    const ABOUT: &str = "Show that the worker is alive.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    type Reply = Value;

    fn apply(&self, cx: &Context) -> Result<Value, Abort> {
        check_in_worker(cx, &self.ticket)?;
        if let Some(transcript) = &self.transcript {
            charge_turn(cx, Some(transcript), None, None)?;
        }
        Ok(metering::charge(cx, &mut cx.me()?, None, 0, true).map(|()| json!({}))?)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub ticket: String,
    pub message_id: MessageId,
    pub text: String,
    pub failed: bool,
    /// The thread's running total, for when there is no transcript to read.
    #[schemars(with = "Value")]
    pub usage: Option<Tokens>,
    pub transcript: Option<PathBuf>,
}

/// Charges what the thread's hooks have not, which with hooks off is the whole turn.
fn charge_turn(
    cx: &Context,
    transcript: Option<&PathBuf>,
    total: Option<Tokens>,
    ordered_model: Option<String>,
) -> Result<(), Abort> {
    let mut me = cx.me()?;
    let Some(meter) = &mut me.meter else {
        return Ok(());
    };
    if let Some(transcript) = transcript {
        meter.move_to(transcript.clone());
    }
    let reading = match total {
        _ if !meter.transcript.as_os_str().is_empty() => {
            metering::read_transcripts(cx, [&me])?.of(&me.id).cloned()
        }
        Some(total) => Some(meter.reading_of_total(ordered_model, total)),
        None => None,
    };
    Ok(metering::charge(cx, &mut me, reading.as_ref(), 0, false)?)
}

impl Operation for Report {
    const NAME: &str = "worker_report";
    const ABOUT: &str = "End a task with its result.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    const BULK: &[&str] = &["text"];
    type Reply = Value;

    fn apply(&self, cx: &Context) -> Result<Value, Abort> {
        let (mut member, worker) = check_in_worker(cx, &self.ticket)?;
        charge_turn(cx, self.transcript.as_ref(), self.usage, worker.spec.model)?;
        let me = cx.me()?;
        let held = me.task().map(|id| cx.tx.task(id)).transpose()?;
        // The Stop hook normally frees the task. This does so for a turn that failed, or that ran
        // with hooks off.
        if held.is_some_and(|task| task.state() != State::Blocked) {
            let action = match self.failed {
                true => Action::Revoke("Its worker's turn failed.".into()),
                false => Action::Release("Its agent ended its turn with no result.".into()),
            };
            delivery::free_assignment(cx, &member, action)?;
        }
        let mut message = cx.tx.message(self.message_id)?;
        if message.to == member.name {
            finish(cx, &mut member, &mut message, &self.text, self.failed)?;
        }
        Ok(json!({}))
    }
}
