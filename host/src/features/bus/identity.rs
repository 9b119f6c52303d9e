//! Which name a caller has on the bus, whom a name means to it, and who is there.

use serde_json::{Value, json};

use crate::domain::{
    Access, AgentId, BusName, Code, Event, EventKind, Member, Result, Subject, text,
};
use crate::engine::Context;
use crate::engine::reply::without_nulls;
use crate::os::liveness;

pub fn is_alive(member: &Member) -> Option<bool> {
    member.process.as_ref().and_then(liveness::is_alive)
}

pub fn is_online(cx: &Context, member: &Member) -> bool {
    member.is_online(is_alive(member), cx.now)
}

/// The caller's record on the bus. If it has never used the bus, this makes one and does not save
/// it.
pub fn own_member(cx: &Context) -> Result<Member> {
    let me = cx.me()?;
    let name_of = |id: &AgentId| -> Result<BusName> {
        if let Some(given) = &cx.caller.bus_name {
            return Ok(given.clone());
        }
        match cx.tx.member_held_by(id)? {
            Some(held) => Ok(held.name),
            None => id.bus_name().map_err(|rule| {
                Code::InvalidArgument.error(
                    format!("{id} cannot be on the bus: {rule}."),
                    "Choose another name.",
                )
            }),
        }
    };
    let (true, Some(thread), Some(session)) = (me.is_sub_agent(), me.id.thread(), me.session())
    else {
        return member_or_new(cx, name_of(&me.id)?);
    };
    // A sub-agent has an inbox of its own, and counts towards its session's limits.
    let root = member_or_new(cx, name_of(&AgentId::Thread(session.clone()))?)?;
    let known = cx.tx.member_held_by(&me.id)?;
    Ok(known.unwrap_or(Member {
        depth: root.depth,
        ..new_member(cx, root.name.own(&BusName::of_thread(thread)))
    }))
}

pub fn new_member(cx: &Context, name: BusName) -> Member {
    Member::new(name, cx.request.token_name().cloned(), cx.now)
}

/// Whether the caller may use this member's name. A name belongs to its token, but a person with an
/// operator's or a read-only token may use any, as they could on their own machine.
pub fn may_speak_as(cx: &Context, member: &Member) -> bool {
    cx.request.token.as_ref().is_none_or(|token| {
        member.token.as_ref() == Some(&token.name)
            || token.access != Access::Agent && cx.caller.id.thread().is_none()
    })
}

pub fn member_or_new(cx: &Context, name: BusName) -> Result<Member> {
    match cx.tx.member(&name)? {
        Some(member) if may_speak_as(cx, &member) => Ok(member),
        Some(_) => Code::Forbidden.refuse(
            format!("The name {name} belongs to another token."),
            "Choose another name.",
        ),
        None if name.owner().is_none() => Ok(new_member(cx, name)),
        None => Code::NotFound.refuse(
            format!("There is no worker {name}."),
            "Only a worker's name has a dot. `hcx bus list` shows who is there.",
        ),
    }
}

/// Finds whom `name` means to the caller: its own worker of that name, or else the member with that
/// full name.
pub fn resolve(cx: &Context, me: &BusName, name: &BusName) -> Result<Member> {
    if let Some(member) = cx.tx.member(&me.own(name))?.or(cx.tx.member(name)?) {
        return Ok(member);
    }
    let members = cx.tx.members()?;
    let owned = members
        .iter()
        .find(|it| it.name.goes_by(name))
        .map(|it| format!("Did you mean `{}`?", it.name));
    let known: Vec<_> = members
        .iter()
        .map(|member| member.name.to_string())
        .collect();
    let hint = owned.or_else(|| text::suggest(&name.to_string(), known.iter().map(String::as_str)));
    Code::NotFound.refuse(
        format!("No agent is named {name}."),
        hint.unwrap_or("Register or start it first.".into()),
    )
}

/// The member whose view of the bus a listing shows. None for the operator, who sees everything.
pub fn viewer(cx: &Context) -> Result<Option<BusName>> {
    if cx.is_operator() {
        Ok(None)
    } else {
        Ok(Some(own_member(cx)?.name))
    }
}

pub fn log_on_bus(cx: &Context, kind: EventKind, agent: &BusName, mut data: Value) -> Result<()> {
    data["agent"] = json!(agent);
    let actor = Some(cx.caller.id.clone());
    let data = without_nulls(data);
    cx.tx.append_to_bus(&Event {
        at: cx.now,
        subject: Subject::default(),
        actor,
        kind,
        data,
    })
}
