//! Which name a caller has on the bus, whom a name means to it, and who is there.

use serde_json::{Value, json};

use crate::domain::{Access, AgentId, BusName, Code, Event, Member, Result, Subject, text};
use crate::engine::Context;
use crate::engine::reply::without_nulls;
use crate::os::liveness;
use crate::protocol::ClientEffect;

pub fn is_alive(member: &Member) -> Option<bool> {
    member.process.as_ref().and_then(liveness::is_alive)
}

impl Context<'_> {
    pub fn is_online(&self, member: &Member) -> bool {
        member.is_online(is_alive(member), self.now)
    }

    /// The caller's record, which is new if it has not used the bus.
    pub fn own_member(&self) -> Result<Member> {
        let me = self.me()?;
        let name_of = |id: &AgentId| -> Result<BusName> {
            if let Some(given) = &self.caller.bus_name {
                return Ok(given.clone());
            }
            match self.tx.member_held_by(id)? {
                Some(held) => Ok(held.name),
                None => id.bus_name().map_err(|rule| {
                    Code::InvalidArgument.error(
                        format!("{id} cannot be on the bus: {rule}."),
                        "Choose another name.",
                    )
                }),
            }
        };
        let (Some(thread), Some(session)) =
            (me.id.thread().filter(|_| me.is_sub_agent()), me.session())
        else {
            return self.member_or_new(name_of(&me.id)?);
        };
        // A sub-agent has an inbox of its own, and counts towards its session's limits.
        let root = self.member_or_new(name_of(&AgentId::Thread(session.clone()))?)?;
        let known = self.tx.member_held_by(&me.id)?;
        Ok(known.unwrap_or(Member {
            depth: root.depth,
            ..self.new_member(root.name.own(&BusName::of_thread(thread)))
        }))
    }

    pub fn new_member(&self, name: BusName) -> Member {
        Member::new(name, self.call.request.token_name().cloned(), self.now)
    }

    /// A person whose token is no agent's may act for anyone, as on their own machine.
    pub fn may_speak_as(&self, member: &Member) -> bool {
        self.call.request.token.as_ref().is_none_or(|token| {
            member.token.as_ref() == Some(&token.name)
                || token.access != Access::Agent && self.caller.id.thread().is_none()
        })
    }

    pub fn member_or_new(&self, name: BusName) -> Result<Member> {
        match self.tx.member(&name)? {
            Some(member) if self.may_speak_as(&member) => Ok(member),
            Some(_) => Code::Forbidden.refuse(
                format!("The name {name} belongs to another token."),
                "Choose another name.",
            ),
            None if name.owner().is_none() => Ok(self.new_member(name)),
            None => Code::NotFound.refuse(
                format!("There is no worker {name}."),
                "Only a worker's name has a dot. `hcx bus list` shows who is there.",
            ),
        }
    }

    /// Records a sign of life from the caller, which also registers it.
    pub fn check_in(&self) -> Result<Member> {
        self.reap()?;
        let member = self.own_member()?;
        self.check_in_as(member)
    }

    pub fn check_in_as(&self, mut member: Member) -> Result<Member> {
        let (caller, is_new) = (self.caller, self.tx.member(&member.name)?.is_none());
        let is_a_threads = member
            .holder
            .as_ref()
            .is_some_and(|holder| holder.thread().is_some());
        // A person who acts for a worker or a live thread says nothing of whether it is there.
        if caller.id.thread().is_none()
            && (member.worker.is_some() || is_a_threads && self.is_online(&member))
        {
            return Ok(member);
        }
        if member.worker.is_none() {
            let still = member
                .process
                .clone()
                .filter(|_| is_alive(&member) != Some(false));
            (member.process, member.ended) = (caller.process.clone().or(still), None);
        }
        (member.holder, member.seen_at) = (Some(caller.id.clone()), self.now);
        self.tx.save_member(&member)?;
        if is_new {
            self.log_on_bus("agent_registered", &member.name, json!({}))?;
        }
        caller.id.thread().into_iter().for_each(|thread| {
            self.afterwards(ClientEffect::ListenForMail {
                thread: thread.clone(),
            })
        });
        Ok(member)
    }

    /// The caller's own worker of that name, or else whoever has it in full.
    pub fn resolve(&self, me: &BusName, name: &BusName) -> Result<Member> {
        if let Some(member) = self.tx.member(&me.own(name))?.or(self.tx.member(name)?) {
            return Ok(member);
        }
        let members = self.tx.members()?;
        let owned = members
            .iter()
            .find(|it| it.name.goes_by(name))
            .map(|it| format!("Did you mean `{}`?", it.name));
        let known: Vec<_> = members
            .iter()
            .map(|member| member.name.to_string())
            .collect();
        let hint =
            owned.or_else(|| text::suggest(&name.to_string(), known.iter().map(String::as_str)));
        Code::NotFound.refuse(
            format!("No agent is named {name}."),
            hint.unwrap_or("Register or start it first.".into()),
        )
    }

    /// Whose eyes a listing is for. None sees everything.
    pub fn viewer(&self) -> Result<Option<BusName>> {
        if self.is_operator() {
            Ok(None)
        } else {
            Ok(Some(self.own_member()?.name))
        }
    }

    pub fn log_on_bus(&self, kind: &str, agent: &BusName, mut data: Value) -> Result<()> {
        data["agent"] = json!(agent);
        let (actor, data) = (Some(self.caller.id.clone()), without_nulls(data));
        self.tx.append_to_bus(&Event {
            at: self.now,
            subject: Subject::default(),
            actor,
            kind: kind.into(),
            data,
        })
    }
}
