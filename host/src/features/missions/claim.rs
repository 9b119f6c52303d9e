//! Taking a task, as its worker or its reviewer.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Action, Agent, Code, Duty, Mission, MissionId, Result, State, Step, Task, TaskId, ThreadInfo,
    text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::{attempts, worktrees};
use crate::features::evidence::review_gate;
use crate::features::gates;
use crate::features::limits::metering;
use crate::features::memory::recall;
use crate::features::tasks::effort::effort_request;
use crate::features::tasks::roles::{self, RoleOffer};
use crate::features::tasks::views::{self, TaskDetails, TaskHead};
use crate::features::tasks::{authority, briefs, lifecycle};
use crate::protocol::queries::{Join, Joined};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    task_id: TaskId,
    lease_seconds: Option<NonZeroU32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Claimed {
    #[serde(flatten)]
    task: TaskHead,
    envelope: TaskDetails,
    mission_objective: String,
    /// The project's memories that bear on the task, by citation.
    memories: Option<serde_json::Map<String, serde_json::Value>>,
    /// The roles that the caller may allocate parts of the task to.
    roles: Option<Vec<RoleOffer>>,
}

impl Operation for Claim {
    const NAME: &str = "task_claim";
    const ABOUT: &str = "Take a task and get its brief; on a checked task, as its reviewer. Not \
                         needed if hcx briefed you.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Claimed;

    fn apply(&self, cx: &Context) -> Result<Claimed, Abort> {
        let seconds = self.lease_seconds.map(u32::from);
        let max = cx.environment.max_lease_seconds;
        if seconds.is_some_and(|seconds| seconds > max) {
            return Code::InvalidArgument.refuse(
                format!("lease_seconds is over {max}."),
                "Ask for less, and renew it with task_heartbeat.",
            );
        }
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        // A thread that claims its own task again only renews the lease. A declared name gets no
        // such treatment, since several processes can share it.
        if task.holder() == Some(&cx.caller.id) && cx.caller.id.thread().is_some() {
            task.renew(cx.now);
            cx.tx.save_task(&task)?;
        } else {
            cx.require_version(task.id, task.version)?;
            take(cx, &mission, &mut task, seconds)?;
        }
        Ok(Claimed {
            task: views::head(cx, &task)?,
            envelope: views::details(cx, &task)?,
            mission_objective: briefs::objective_of(&mission),
            memories: recall::for_task(cx, &task)?.as_record(),
            roles: roles::offered_to_caller(cx)?,
        })
    }
}

/// Gives the caller the task's lease, as its worker or its reviewer, if the host's rules and the
/// policies allow that.
pub fn take(
    cx: &Context,
    mission: &Mission,
    task: &mut Task,
    seconds: Option<u32>,
) -> Result<(), Abort> {
    authority::require_admission(cx, mission)?;
    mission.require_active()?;
    let me = cx.me()?;
    if authority::supervisors(cx, mission, task)?.contains(&me.id) {
        return Code::Forbidden.refuse(
            format!("You supervise {}, so you cannot claim it.", task.id),
            "Spawn an agent for it.",
        );
    }
    let claim = Action::Claim {
        seconds: seconds.unwrap_or(cx.environment.default_lease_seconds),
    };
    let Some(duty) = task.needed_duty() else {
        return Err(why_unavailable(cx, task)?.into());
    };
    require_free_for(cx, &me, task, duty)?;
    if duty == Duty::Work {
        require_workspace_at_hand(cx, task)?;
    }
    let mut me = join(cx, mission.id)?;
    bind(cx, &mut me, task, duty)?;
    if duty == Duty::Review {
        review_gate::ask_review(cx, Step::Assign, mission, task, true)?;
    }
    let spawn = views::spawn_for(cx, task, duty)?;
    let declared = ThreadInfo {
        model: Some(spawn.model),
        effort: Some(spawn.effort),
        ..ThreadInfo::default()
    };
    let seen = if me.id.thread().is_some() {
        &me.seen
    } else {
        &declared
    };
    let request = effort_request(
        Step::Claim,
        Some(task.role_for(duty)),
        seen,
        me.id.thread().is_some(),
    );
    gates::ask(cx, request, Some(mission), Some(task))?;
    if duty == Duty::Work {
        attempts::start(cx, mission, task)?;
    }
    Ok(lifecycle::advance(cx, task, claim)?)
}

/// Assigns an agent to a task, so that it is charged there whether or not it gets the lease. Codex
/// accepts a child's name only once, so this also counts the name as used.
pub fn bind(cx: &Context, agent: &mut Agent, task: &mut Task, duty: Duty) -> Result<()> {
    if agent.is_child_thread() && agent.assignment.is_none() {
        *(if duty == Duty::Work {
            &mut task.worker_threads
        } else {
            &mut task.reviewer_threads
        }) += 1;
        cx.tx.save_task(task)?;
    }
    agent.mission = Some(task.mission);
    agent.assignment = Some((task.id, duty));
    agent.hook_state.woken = false;
    agent.hook_state.compacted = false;
    agent.hook_state.has_answer = false;
    cx.tx.save_agent(agent)
}

/// The refusal for a task that needs no agent now.
pub fn why_unavailable(cx: &Context, task: &Task) -> Result<crate::domain::Error> {
    let mut error = if task.holder().is_some() {
        task.held_by_another()
    } else {
        task.wrong_state()
    };
    if task.state() == State::Pending {
        let awaited = lifecycle::awaited_by(cx, task)?
            .into_iter()
            .map(|it| format!("{} ({})", it.id, it.state()));
        error.message = format!("{} waits for {}.", task.id, text::join(awaited));
    }
    Ok(error)
}

fn require_workspace_at_hand(cx: &Context, task: &Task) -> Result<()> {
    let Some(workspace) = &task.workspace else {
        return Ok(());
    };
    if worktrees::callers_workplace(cx).is_some_and(|own| own.machine == workspace.machine) {
        return Ok(());
    }
    Code::Forbidden.refuse(
        format!(
            "{} has a workspace, which needs hcx on that workspace's machine.",
            task.id
        ),
        "Leave it to an agent there.",
    )
}

fn require_free_for(cx: &Context, me: &Agent, task: &Task, duty: Duty) -> Result<()> {
    if me.id.thread().is_none() {
        return Ok(());
    }
    let own = me.task().map(|id| cx.tx.task(id)).transpose()?;
    if let Some(own) = own.filter(|own| me.is_child_thread() || own.holder() == Some(&me.id))
        && me.assignment != Some((task.id, duty))
        // Whether a producer may review its own task is for the review policy to say.
        && !(own.id == task.id && duty == Duty::Review)
    {
        return Code::Forbidden.refuse(
            format!("You are bound to {}.", own.id),
            "Leave other work to a new agent.",
        );
    }
    match authority::mission_around(cx, me)? {
        Some(directed) if directed.is_open() && directed.director == me.id => Code::Forbidden
            .refuse(
                format!("You direct {}.", directed.id),
                "Close it before you work in another mission.",
            ),
        _ => Ok(()),
    }
}

/// Returns the caller's record, moved into `mission`. The mission pays for a root thread from the response that made this call.
pub fn join(cx: &Context, mission: MissionId) -> Result<Agent, Abort> {
    let mut me = cx.me()?;
    if !me.is_child_thread()
        && let Some(session) = me.id.thread()
    {
        let hooked = cx.caller.hooked == Some(true);
        match cx.need(Join {
            host: me.seen.host.unwrap_or_default(),
            session: session.clone(),
            hooked,
            meter: me.meter.clone(),
        })? {
            Joined::Since(reading) => metering::charge(cx, &mut me, Some(&reading), 0, false)?,
            Joined::From(mut meter) => {
                // No reading from where the meter stood before may be taken for a later one.
                meter.cursor.generation =
                    me.meter.as_ref().map_or(0, |old| old.cursor.generation + 1);
                me = Agent {
                    meter: Some(meter),
                    unclaimed: Default::default(),
                    ..me
                };
            }
            Joined::Unmetered => me.unclaimed.clear(),
        }
    }
    me.mission = Some(mission);
    Ok(me)
}
