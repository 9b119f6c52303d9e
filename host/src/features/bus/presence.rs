//! Who is on the bus.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::delivery;
use super::identity::{self, is_alive, is_online, log_on_bus, own_member};
use crate::domain::text::clip;
use crate::domain::{
    BusName, Code, EventKind, Member, MessageId, Result, Sandbox, TaskId, WorkerKind,
};
use crate::engine::reply::listed;
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};
use crate::protocol::ClientEffect;
use crate::store::Mail;

const MAX_LABEL_BYTES: usize = 200;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Presence {
    pub name: BusName,
    pub label: Option<String>,
    pub online: bool,
    pub unread: usize,
    pub working_on: Option<Vec<MessageId>>,
    pub last_seen: String,
    pub ended: Option<String>,
    pub pid: Option<u32>,
    pub owner: Option<BusName>,
    pub mode: Option<WorkerKind>,
    pub workspace: Option<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// The mission task that a worker was started for.
    pub task_id: Option<TaskId>,
}

impl Presence {
    pub(super) fn of(cx: &Context, member: Member) -> Result<Self> {
        let online = identity::is_online(cx, &member);
        let spec = member.worker.map(|worker| worker.spec);
        Ok(Self {
            online,
            unread: cx.tx.unread(&member.name, Mail::All)?.len(),
            working_on: listed(cx.tx.claimed_tasks(&member.name)?),
            last_seen: member.seen_at.to_string(),
            ended: member.ended,
            pid: if online {
                member.process.map(|process| process.pid)
            } else {
                None
            },
            owner: member.name.owner(),
            mode: spec.as_ref().map(|it| it.kind),
            sandbox: spec.as_ref().and_then(|it| it.sandbox),
            task_id: spec.as_ref().and_then(|it| Some(it.assignment?.0)),
            workspace: spec.map(|it| it.workspace),
            name: member.name,
            label: member.label,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Register {
    pub name: Option<BusName>,
    pub label: Option<String>,
}

impl Operation for Register {
    const NAME: &str = "agent_register";
    const ABOUT: &str = "Choose the name under which other agents reach you.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = super::CALLERS;
    type Reply = Presence;

    fn apply(&self, cx: &Context) -> Result<Presence, Abort> {
        delivery::reap(cx)?;
        let mut member = identity::own_member(cx)?;
        if let Some(name) = self.name.as_ref().filter(|&name| *name != member.name) {
            member = rename(cx, member, name)?;
        }
        let mut member = check_in_as(cx, member)?;
        if let Some(label) = &self.label {
            member.label = Some(clip(label, MAX_LABEL_BYTES));
            cx.tx.save_member(&member)?;
        }
        Ok(Presence::of(cx, member)?)
    }
}

fn rename(cx: &Context, former: Member, name: &BusName) -> Result<Member> {
    if cx.caller.bus_name.is_some() || former.name.owner().is_some() {
        return Code::Forbidden.refuse(
            format!("You were given the name {}.", former.name),
            "Keep it.",
        );
    }
    if name.owner().is_some() || name.to_string() == "operator" {
        return Code::InvalidArgument.refuse(
            format!("{name} cannot be chosen."),
            "Choose a name with no dot.",
        );
    }
    let wanted = identity::member_or_new(cx, name.clone())?;
    if wanted
        .holder
        .as_ref()
        .is_some_and(|holder| holder.thread().is_some())
        && identity::is_online(cx, &wanted)
    {
        return Code::Conflict.refuse(
            format!("Another agent is online as {name}."),
            "Choose another name.",
        );
    }
    if former.holder.as_ref() == Some(&cx.caller.id) {
        let ended = Some(format!("was renamed to {name}"));
        let mut former = Member {
            holder: None,
            ..former
        };
        if cx
            .tx
            .busy_members()?
            .iter()
            .any(|it| former.name.covers(&it.name))
        {
            let message = format!("You have tasks or workers as {}.", former.name);
            return Code::InvalidState.refuse(message, "Keep that name until they have ended.");
        }
        former.ended = ended;
        cx.tx.save_member(&former)?;
    }
    Ok(wanted)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub name: Option<BusName>,
    pub owner: Option<BusName>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Agents {
    pub you: Option<BusName>,
    pub agents: Vec<Presence>,
}

impl Operation for List {
    const NAME: &str = "agent_list";
    const ABOUT: &str = "See who is on the bus, and who has unread mail.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = super::CALLERS;
    type Reply = Agents;

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        delivery::reap_if_needed(call)
    }

    fn apply(&self, cx: &Context) -> Result<Agents, Abort> {
        let you = identity::viewer(cx)?;
        let me = identity::own_member(cx)?.name;
        let mut members = self.name.as_ref().map_or_else(
            || cx.tx.members(),
            |name| Ok(vec![identity::resolve(cx, &me, name)?]),
        )?;
        // The workers of other agents are left out, unless they are asked for by name.
        let is_shown = |it: &BusName| {
            you.is_none()
                || self.name.is_some()
                || it.owner().is_none()
                || me.covers(it)
                || it.covers(&me)
        };
        members.retain(|it| {
            is_shown(&it.name)
                && self
                    .owner
                    .as_ref()
                    .is_none_or(|owner| it.name.owner().as_ref() == Some(owner))
        });
        let mut agents = members
            .into_iter()
            .map(|member| Presence::of(cx, member))
            .collect::<Result<Vec<_>>>()?;
        agents.sort_by_key(|agent| !agent.online);
        Ok(Agents { you, agents })
    }
}

/// Records a sign of life from the caller, which also registers it.
pub fn check_in(cx: &Context) -> Result<Member> {
    delivery::reap(cx)?;
    let member = own_member(cx)?;
    check_in_as(cx, member)
}

pub fn check_in_as(cx: &Context, mut member: Member) -> Result<Member> {
    let caller = cx.caller;
    let is_new = cx.tx.member(&member.name)?.is_none();
    let is_a_threads = member
        .holder
        .as_ref()
        .is_some_and(|holder| holder.thread().is_some());
    // A person can act under the name of a worker or of a live thread. That does not show that the
    // agent itself is alive.
    if caller.id.thread().is_none()
        && (member.worker.is_some() || is_a_threads && is_online(cx, &member))
    {
        return Ok(member);
    }
    if member.worker.is_none() {
        if caller.process.is_some() || is_alive(&member) == Some(false) {
            member.process = caller.process.clone();
        }
        member.ended = None;
    }
    member.holder = Some(caller.id.clone());
    member.seen_at = cx.now;
    cx.tx.save_member(&member)?;
    if is_new {
        log_on_bus(cx, EventKind::AgentRegistered, &member.name, json!({}))?;
    }
    caller.id.thread().into_iter().for_each(|thread| {
        cx.afterwards(ClientEffect::ListenForMail {
            thread: thread.clone(),
        })
    });
    Ok(member)
}
