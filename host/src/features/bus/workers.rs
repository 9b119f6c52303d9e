//! Starting and stopping workers, under the same gates as Codex's own sub-agents.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::delivery::{self, Departure};
use super::identity;
use super::presence::{self, Presence};
use super::worker_gates::{ask_out_of_mission, ask_to_employ};
use crate::domain::text::clip;
use crate::domain::{
    BusName, Code, Duty, EventKind, Member, MessageId, MessageKind, Result, Sandbox, Step, TaskId,
    Text, Worker, WorkerKind, WorkerSpec,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::missions::spawn_gates;
use crate::features::tasks::{authority, effort, views};
use crate::protocol::ClientEffect;
use crate::protocol::queries::{FindWorkspace, Launch, Launched};

const MAX_REASON_BYTES: usize = 200;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub name: BusName,
    pub text: Option<Text>,
    pub mode: Option<WorkerKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<crate::domain::HostId>,
    pub workspace: Option<PathBuf>,
    pub task_id: Option<TaskId>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
    pub replace: Option<bool>,
    pub open_terminal: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Started {
    pub name: BusName,
    pub reused: bool,
    /// False if a person has to run `command`.
    pub started: bool,
    pub pid: Option<u32>,
    pub message_id: Option<MessageId>,
    pub command: Option<String>,
}

impl Operation for Start {
    const NAME: &str = "agent_start";
    const ABOUT: &str = "Start a separate agent that outlives you; an online one is reused. text is its first task, \
        whose result comes as mail. In a mission, give the task_id that it works on.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    const IDEMPOTENT: bool = false;
    /// With `replace`, it ends the worker that had the name.
    const DESTRUCTIVE: bool = true;
    const BULK: &[&str] = &["text"];
    type Reply = Started;

    fn apply(&self, cx: &Context) -> Result<Started, Abort> {
        let owner = presence::check_in(cx)?;
        let name = local_name(&owner, &self.name)?;
        let spec = self.spec(cx)?;
        let text = self
            .text
            .clone()
            .map(|text| text.0)
            .or(self.task_id.map(|id| format!("Do hcx task {id}.")));
        if text.is_none() && spec.kind == WorkerKind::Once {
            return Code::InvalidArgument.refuse("A one-shot worker needs its task.", "Give text.");
        }
        // The message is drafted first, so that no process starts for a task that is too large to
        // send.
        delivery::draft(
            cx,
            &owner.name,
            &name,
            MessageKind::Task,
            text.as_deref().unwrap_or_default(),
        )?;
        let online = cx
            .tx
            .member(&name)?
            .filter(|it| identity::is_online(cx, it) && self.replace != Some(true));
        let launched = match &online {
            Some(member) => {
                require_reusable(member, &spec)?;
                ask_to_employ(cx, member)?;
                Launched {
                    process: member.process.clone(),
                    started: true,
                    ..Launched::default()
                }
            }
            None => {
                let spec = self.approved(cx, &owner, &name, spec)?;
                let open_terminal = self.open_terminal == Some(true);
                let launched = cx.need(Launch {
                    name: name.clone(),
                    spec: spec.clone(),
                    open_terminal,
                })?;
                self.appoint(cx, &name, owner.depth + 1, spec, &launched)?;
                launched
            }
        };
        let sent = text
            .map(|text| {
                delivery::post(
                    cx,
                    delivery::draft(cx, &owner.name, &name, MessageKind::Task, &text)?,
                )
            })
            .transpose()?;
        let Launched {
            process,
            command,
            started,
            ..
        } = launched;
        let reused = online.is_some();
        Ok(Started {
            name,
            reused,
            started,
            pid: process.map(|it| it.pid),
            message_id: sent,
            command,
        })
    }
}

fn local_name(owner: &Member, written: &BusName) -> Result<BusName> {
    let name = owner.name.own(written);
    if name.owner().as_ref() != Some(&owner.name) || name.to_string().parse::<BusName>().is_err() {
        return Code::InvalidArgument.refuse(
            format!("{written} cannot name your worker."),
            "Choose a short name with no dot.",
        );
    }
    Ok(name)
}

fn require_reusable(member: &Member, wanted: &WorkerSpec) -> Result<()> {
    let fits = |has: &WorkerSpec| {
        // A worker whose sandbox was left to Codex's settings may have any, so it never counts as
        // narrow enough.
        let is_no_wider =
            wanted.sandbox.is_none() || has.sandbox.is_some() && has.sandbox <= wanted.sandbox;
        let runs_as_asked = [(&has.model, &wanted.model), (&has.effort, &wanted.effort)]
            .iter()
            .all(|(has, wanted)| wanted.is_none() || has == wanted);
        let is_same_task = wanted.assignment.is_none() || has.assignment == wanted.assignment;
        [has.kind, wanted.kind] == [WorkerKind::Persistent; 2]
            && has.host == wanted.host
            && has.workspace == wanted.workspace
            && is_no_wider
            && runs_as_asked
            && is_same_task
    };
    if member
        .worker
        .as_ref()
        .is_some_and(|worker| fits(&worker.spec))
    {
        return Ok(());
    }
    Code::Conflict.refuse(
        format!("{} is online with other orders.", member.name),
        "Choose another name, or replace it.",
    )
}

impl Start {
    /// The worker that was asked for, with a sandbox no wider than the caller's own.
    fn spec(&self, cx: &Context) -> Result<WorkerSpec, Abort> {
        let me = cx.me()?;
        let workspace = cx.need(FindWorkspace {
            host: self.host.or(cx.caller.thread_info.host),
            path: self.workspace.clone(),
        })?;
        let is_thread = me.id.thread().is_some();
        let own = me.seen.sandbox.unwrap_or(if is_thread {
            Sandbox::ReadOnly
        } else {
            Sandbox::WorkspaceWrite
        });
        let is_confined = is_thread && own != Sandbox::DangerFullAccess;
        if is_confined && let Some(file) = workspace.nested_settings {
            let message = format!(
                "{} could run commands outside your sandbox.",
                file.display()
            );
            return Code::Forbidden.refuse(
                message,
                "Choose another workspace, or ask the user to start it.",
            );
        }
        let widest = if is_confined && !workspace.is_callers {
            Sandbox::ReadOnly
        } else {
            own
        };
        if self.sandbox > Some(widest) {
            let message = format!("You can give a worker there no wider sandbox than {widest}.");
            return Code::Forbidden.refuse(
                message,
                "Ask the user to start it with `hcx bus start-worker`.",
            );
        }
        if widest < own {
            cx.warn("It runs read-only, since you cannot write its workspace yourself.");
        }
        Ok(WorkerSpec {
            host: workspace.host,
            kind: self.mode.unwrap_or_default(),
            workspace: workspace.path,
            sandbox: self.sandbox.or(is_thread.then_some(widest)),
            model: self.model.clone(),
            effort: self.effort.clone(),
            assignment: self
                .task_id
                .map(|id| cx.tx.task(id).map(|task| (id, task.next_duty())))
                .transpose()?,
            scope: cx.request.scope.clone(),
        })
    }

    /// Applies the bus's limits and asks the policies. In a mission, the task decides the model and
    /// the effort.
    fn approved(
        &self,
        cx: &Context,
        owner: &Member,
        name: &BusName,
        spec: WorkerSpec,
    ) -> Result<WorkerSpec> {
        let me = cx.me()?;
        let limits = cx.settings.bus;
        let root = owner.name.root();
        let mut others = cx.tx.busy_members()?;
        others.retain(|it| it.is_at_work() && it.name != *name);
        if owner.depth >= limits.max_depth {
            return Code::Forbidden.refuse(
                format!("Workers nest at most {} deep.", limits.max_depth),
                "Do the work yourself.",
            );
        }
        if others.iter().filter(|it| root.covers(&it.name)).count() >= limits.max_workers as usize {
            let message = format!(
                "{root} already has {} workers, counting theirs.",
                limits.max_workers
            );
            return Code::Forbidden.refuse(message, "Reuse one, or stop one.");
        }
        let id = match (spawn_gates::governing_mission(cx, &me)?, spec.assignment) {
            (None, None) => return ask_out_of_mission(cx, &spec).map(|()| spec),
            (Some(mission), None) => {
                let message = format!("In mission {}, a worker needs a task.", mission.id);
                return Code::Forbidden
                    .refuse(message, "Call task_allocate, and pass its task_id.");
            }
            (_, Some((id, _))) => id,
        };
        let (task, mission) = authority::task_and_mission(cx, id)?;
        mission.require_active()?;
        spawn_gates::require_parent(cx, &mission, &task)?;
        let duty = spawn_gates::require_needed_duty(cx, &task)?;
        let is_rival = |it: &Worker| {
            (&it.spec.scope, it.spec.assignment) == (&spec.scope, spec.assignment)
                && it.thread.is_none()
        };
        if let Some(rival) = others
            .iter()
            .find(|it| it.worker.as_ref().is_some_and(is_rival))
        {
            return Code::LeaseConflict.refuse(
                format!("{} is starting on {id}.", rival.name),
                "Wait for its result.",
            );
        }
        let spawn = views::spawn_for(cx, &task, duty)?;
        if spec.model.as_ref().is_some_and(|it| *it != spawn.model)
            || spec.effort.as_ref().is_some_and(|it| *it != spawn.effort)
        {
            let message = format!("{id} runs on {} at {}.", spawn.model, spawn.effort);
            return Code::Forbidden.refuse(message, "Leave model and effort out.");
        }
        spawn_gates::ask_to_staff(cx, &mission, &task, duty)?;
        effort::ask_effort(cx, Step::Spawn, &mission, &task, duty)?;
        let sandbox = if duty == Duty::Review {
            Some(Sandbox::ReadOnly)
        } else {
            spec.sandbox
        };
        Ok(WorkerSpec {
            model: Some(spawn.model),
            effort: Some(spawn.effort),
            sandbox,
            ..spec
        })
    }

    /// Records the new worker, and retires the one that had its name.
    fn appoint(
        &self,
        cx: &Context,
        name: &BusName,
        depth: u32,
        spec: WorkerSpec,
        launched: &Launched,
    ) -> Result<()> {
        let mut member = cx
            .tx
            .member(name)?
            .unwrap_or(identity::new_member(cx, name.clone()));
        if member.is_at_work() {
            member.process.clone().into_iter().for_each(|process| {
                cx.afterwards(ClientEffect::Terminate {
                    process,
                    turn_of: None,
                })
            });
            delivery::retire(cx, &mut member, Departure::Replaced, "was replaced")?;
        }
        // A persistent worker that is started again with the same spec resumes its earlier thread.
        let resumes = |it: &Worker| {
            it.spec == spec && spec.kind == WorkerKind::Persistent && self.replace != Some(true)
        };
        let thread = member
            .worker
            .take()
            .filter(resumes)
            .and_then(|worker| worker.thread);
        identity::log_on_bus(
            cx,
            EventKind::AgentStarted,
            name,
            json!({ "text": format!("{}, in {}", spec.kind, spec.workspace.display()) }),
        )?;
        let worker = Some(Worker {
            spec,
            starter: cx.caller.id.clone(),
            ticket: launched.ticket.clone(),
            thread,
        });
        cx.tx.save_member(&Member {
            token: cx.request.token_name().cloned(),
            worker,
            depth,
            process: launched.process.clone(),
            seen_at: cx.now,
            ended: None,
            ..member
        })
    }
}

/// Like [`Start`], but the calling process becomes the worker itself.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serve {
    pub start: Start,
    pub ticket: String,
}

impl Operation for Serve {
    const NAME: &str = "worker_serve";
    const ABOUT: &str = "Become a worker.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = super::CALLERS;
    type Reply = Started;

    fn apply(&self, cx: &Context) -> Result<Started, Abort> {
        delivery::reap(cx)?;
        let start = &self.start;
        let owner = identity::own_member(cx)?;
        // A worker that the operator starts has no owner, so its name has no prefix.
        let name = if cx.is_operator() {
            identity::member_or_new(cx, start.name.clone())?.name
        } else {
            local_name(&owner, &start.name)?
        };
        if cx
            .tx
            .member(&name)?
            .is_some_and(|it| it.worker.is_some() && identity::is_online(cx, &it))
            && start.replace != Some(true)
        {
            return Code::Conflict.refuse(
                format!("{name} is online."),
                "Choose another name, or replace it.",
            );
        }
        if !cx.is_operator() && cx.tx.member(&owner.name)?.is_none() {
            cx.tx.save_member(&owner)?;
        }
        let spec = start.approved(cx, &owner, &name, start.spec(cx)?)?;
        let launched = Launched {
            ticket: self.ticket.clone(),
            process: cx.caller.process.clone(),
            ..Launched::default()
        };
        start.appoint(cx, &name, owner.depth + 1, spec, &launched)?;
        Ok(Started {
            name,
            reused: false,
            started: true,
            pid: launched.process.map(|it| it.pid),
            message_id: None,
            command: None,
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    pub name: BusName,
    pub reason: Option<String>,
}

impl Operation for Stop {
    const NAME: &str = "agent_stop";
    const ABOUT: &str = "End a worker of yours, and its own. Their open tasks fail.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = super::CALLERS;
    const DESTRUCTIVE: bool = true;
    type Reply = Presence;

    fn apply(&self, cx: &Context) -> Result<Presence, Abort> {
        let me = presence::check_in(cx)?;
        let target = identity::resolve(cx, &me.name, &self.name)?;
        if !cx.is_operator() && (!me.name.covers(&target.name) || me.name == target.name) {
            let message = format!("Only {}'s owner or the operator may stop it.", target.name);
            return Code::Forbidden.refuse(message, "Send its owner a message.");
        }
        let reason = self
            .reason
            .as_ref()
            .map(|reason| format!(" ({})", clip(reason, MAX_REASON_BYTES)))
            .unwrap_or_default();
        let mut stopped = cx.tx.busy_members()?;
        stopped.retain(|it| target.name.covers(&it.name) && it.name != target.name);
        for mut member in stopped.into_iter().chain([target.clone()]) {
            // Only a worker's process is ended. That of any other member was started by a person.
            if let (Some(process), Some(_)) = (member.process.clone(), &member.worker) {
                cx.afterwards(ClientEffect::Terminate {
                    process,
                    turn_of: Some(member.name.clone()),
                });
            }
            delivery::retire(
                cx,
                &mut member,
                Departure::Ended,
                &format!("was stopped by {}{reason}", me.name),
            )?;
        }
        Ok(Presence::of(
            cx,
            identity::resolve(cx, &me.name, &target.name)?,
        )?)
    }
}
