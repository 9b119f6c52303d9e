//! Opening, reading, taking over and closing a mission.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::recovery::Recovery;
use super::summary::Summary;
use super::{claim, recovery};
use crate::domain::{
    Access, Account, Action, Agent, AgentId, BudgetPatch, Code, Digest, EventKind, Limits, Mission,
    MissionId, MissionState, Result, Risk, State, Step, TaskId, Text,
};
use crate::engine::reply::{PAGE_BYTES, Paged, json_bytes, listed};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::views::{Files, MAX_FILES_IN_A_BRIEF};
use crate::features::changes::worktrees;
use crate::features::evidence::closing_checks;
use crate::features::gates;
use crate::features::limits::accounts::{budget_request, shown};
use crate::features::limits::{accounts, metering};
use crate::features::tasks::effort::effort_request;
use crate::features::tasks::roles::RoleOffer;
use crate::features::tasks::views::{Line, budget_if_any};
use crate::features::tasks::{authority, leases, lifecycle, roles, views};

const TASKS_PER_PAGE: u32 = 50;
const HOOKS_OFF: &str = "Hooks are off, so spawns are not enforced or metered, and each child must call task_claim. \
                         Tell the user to see /hooks or run hcx doctor.";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub objective: Text,
    pub success_criteria: Option<Vec<String>>,
    pub risk: Option<Risk>,
    pub budget: Option<BudgetPatch>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    #[serde(flatten)]
    mission: Summary,
    /// The checks that every top-level task must pass.
    checks: Vec<String>,
    /// The roles that the director may allocate tasks to.
    roles: Vec<RoleOffer>,
}

impl Operation for Create {
    const NAME: &str = "mission_create";
    const ABOUT: &str =
        "Open a mission and become its director. Set a budget only if the user gave one.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Created;

    fn apply(&self, cx: &Context) -> Result<Created, Abort> {
        let me = cx.me()?;
        let request = Digest::of_json(json!(self));
        let repeated = cx
            .tx
            .open_missions()?
            .into_iter()
            .find(|it| it.director == me.id && it.request == request);
        let mission = repeated.map_or_else(|| self.open(cx, &me, request), Ok)?;
        let checks = cx.settings.required_checks();
        if checks.is_empty() {
            cx.warn("No checks are configured, so results rest on review alone.");
        }
        warn_if_unwatched(cx, &mission)?;
        accounts::warn_if_unpriced(cx, mission.account.limit, Mission::DIRECTOR_ROLE);
        Ok(Created {
            mission: (&mission).into(),
            checks,
            roles: roles::offered_to(cx.settings, Mission::DIRECTOR_ROLE),
        })
    }
}

impl Create {
    fn open(&self, cx: &Context, me: &Agent, request: Digest) -> Result<Mission, Abort> {
        require_free_root(cx, me, None)?;
        let asked = self.budget.clone().unwrap_or_default().limits();
        let ceiling = accounts::ceiling(cx)?;
        let limit = Limits::from_fn(|measure| asked[measure].or(ceiling.remaining()[measure]));
        let mission = Mission {
            id: cx.tx.next_mission_id()?,
            state: MissionState::Active,
            version: 1,
            objective: self.objective.0.clone(),
            success_criteria: self.success_criteria.clone().unwrap_or_default(),
            risk: self.risk.unwrap_or_default(),
            director: me.id.clone(),
            session: me.session().cloned(),
            hooks: cx.caller.hooked == Some(true),
            active_at: Some(cx.now),
            account: Account {
                limit,
                started_at: Some(cx.now),
                ..Account::default()
            },
            inherited: Default::default(),
            budget_by_operator: cx.is_operator() && self.budget.is_some(),
            task_budget_by_operator: false,
            usage_limit: None,
            closed_exhausted: false,
            closed_with_snapshots: false,
            is_director_idle: false,
            request,
        };
        let mut payers = vec![shown("ceiling".into(), ceiling.limit, ceiling.used, None)];
        payers.retain(|_| !cx.is_operator() && ceiling.limit != Limits::default());
        // A director that ran out of budget cannot escape by opening a new mission. The person's
        // next prompt lifts this.
        let stopped = authority::mission_around(cx, me)?
            .filter(|last| last.closed_exhausted && mission.hooks);
        payers.extend(stopped.map(|it| {
            shown(
                it.id.to_string(),
                it.account.limit,
                it.account.used(cx.now),
                None,
            )
        }));
        cx.tx.save_mission(&mission)?;
        gates::ask(
            cx,
            budget_request(Step::Create, asked, payers, false),
            Some(&mission),
            None,
        )?;
        direct(cx, &mission)?;
        let data = json!({ "text": mission.objective, "risk": mission.risk, "budget": budget_if_any(limit) });
        cx.log(mission.id, EventKind::MissionCreated, data)?;
        Ok(mission)
    }
}

/// Binds the caller to a mission that already names it as its director.
fn direct(cx: &Context, mission: &Mission) -> Result<(), Abort> {
    let me = Agent {
        assignment: None,
        ..claim::join(cx, mission.id)?
    };
    cx.tx.save_agent(&me)?;
    worktrees::begin_here(cx, mission)?;
    if me.id.thread().is_none() {
        return Ok(());
    }
    Ok(gates::ask(
        cx,
        effort_request(
            Step::FirstSight,
            Some(Mission::DIRECTOR_ROLE),
            &me.seen,
            true,
        ),
        Some(mission),
        None,
    )?)
}

fn warn_if_unwatched(cx: &Context, mission: &Mission) -> Result<()> {
    if !mission.hooks
        && cx.caller.hooked.is_none()
        && cx.caller.id.thread().is_some()
        && cx.request.token.is_some()
    {
        cx.warn(
            "No hook has been seen yet. A child that starts with no brief must call task_claim.",
        );
    } else if !mission.hooks {
        cx.warn(HOOKS_OFF);
    } else if cx.me()?.meter.is_none() {
        cx.warn("This session keeps no transcript, so tokens are not metered, and each child must call task_claim.");
    }
    Ok(())
}

fn require_free_root(cx: &Context, me: &Agent, wanted: Option<MissionId>) -> Result<()> {
    if me.id.thread().is_none() {
        return Ok(());
    }
    let holds = me
        .task()
        .map(|id| cx.tx.task(id))
        .transpose()?
        .is_some_and(|task| task.holder() == Some(&me.id));
    if me.is_child_thread() || holds {
        let message = "Only a root thread that works on no task can direct a mission.";
        return Code::Forbidden.refuse(
            message,
            "Finish your own task. To delegate part of it, use task_allocate.",
        );
    }
    match authority::mission_around(cx, me)? {
        Some(own) if own.is_open() && own.director == me.id && Some(own.id) != wanted => {
            Code::Conflict.refuse(
                format!("You already direct {}.", own.id),
                "Carry on with it, or end it with mission_close.",
            )
        }
        _ => Ok(()),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    mission_id: Option<MissionId>,
    cursor: Option<TaskId>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    #[serde(flatten)]
    mission: Summary,
    objective: String,
    success_criteria: Option<Vec<String>>,
    risk: Risk,
    director: AgentId,
    counts: BTreeMap<State, u32>,
    tasks: Vec<Line>,
    next_cursor: Option<TaskId>,
}

impl Operation for Get {
    const NAME: &str = "mission_get";
    const ABOUT: &str =
        "Read a mission and a page of its tasks. If truncated, offset:0 reads it whole, in pieces.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Paged<Overview>;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let mission = authority::mission_or_own(cx, self.mission_id)?;
        let mut tasks = Vec::<Line>::new();
        let mut bytes = 0;
        let mut next_cursor = None;
        for task in cx
            .tx
            .tasks_after(mission.id, self.cursor, TASKS_PER_PAGE + 1)?
        {
            let line = views::line(cx, &task)?;
            bytes += json_bytes(&line);
            // The page ends early to leave room. A reply that is too long has its lists cut, and
            // the cursor would then skip tasks.
            if !tasks.is_empty()
                && (tasks.len() == TASKS_PER_PAGE as usize || bytes > PAGE_BYTES * 2 / 3)
            {
                next_cursor = tasks.last().map(|last| last.outlook.task.task_id);
                break;
            }
            tasks.push(line);
        }
        let overview = Overview {
            mission: (&mission).into(),
            counts: cx.tx.count_by_state(mission.id)?,
            objective: mission.objective,
            success_criteria: listed(mission.success_criteria),
            risk: mission.risk,
            director: mission.director,
            tasks,
            next_cursor,
        };
        Ok(Paged::new(overview, self.offset)?)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    mission_id: MissionId,
    takeover: Option<bool>,
}

impl Operation for Attach {
    const NAME: &str = "mission_attach";
    const ABOUT: &str = "Become the director of an unfinished mission, and learn where it stands.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Recovery;

    fn apply(&self, cx: &Context) -> Result<Recovery, Abort> {
        let me = cx.me()?;
        let mut mission = cx.tx.mission(self.mission_id)?;
        authority::require_admission(cx, &mission)?;
        mission.require_open()?;
        require_free_root(cx, &me, Some(mission.id))?;
        if mission.director != me.id {
            cx.require_version(mission.id, mission.version)?;
            mission = self.take_over(cx, &me, &mission)?;
        }
        warn_if_unwatched(cx, &mission)?;
        Ok(recovery::summarize(cx, &mission, None)?)
    }
}

impl Attach {
    fn take_over(&self, cx: &Context, me: &Agent, before: &Mission) -> Result<Mission, Abort> {
        let idle = before.active_at.map(|at| cx.now.seconds_since(at));
        let is_anothers = cx.request.token.as_ref().is_some_and(|it| {
            it.access == Access::Agent && before.director.token().as_ref() != Some(&it.name)
        });
        if let Some(idle) = idle.filter(|&idle| {
            idle < cx.environment.default_lease_seconds.into()
                && (is_anothers || self.takeover != Some(true))
        }) {
            let message = format!(
                "{} was active under {} {idle} s ago.",
                before.id, before.director
            );
            if is_anothers {
                return Code::Forbidden.refuse(
                    message,
                    "It is another token's. Attach once that session has ended.",
                );
            }
            return Code::Conflict.refuse(
                message,
                "If that session has ended, or the user says so, pass takeover:true.",
            );
        }
        if cx
            .tx
            .live_descendants(before.id, None)?
            .iter()
            .any(|task| task.holder() == Some(&me.id))
        {
            return Code::Forbidden.refuse(
                "You hold a task in this mission.",
                "Finish or release it first.",
            );
        }
        let mut former = cx.tx.running_agents(before.id)?;
        former.extend(
            Some(cx.tx.agent(&before.director)?).filter(|it| it.mission == Some(before.id)),
        );
        metering::charge_readings(cx, &metering::read_transcripts(cx, &former)?.0)?;
        leases::revoke_session_leases(cx, before)?;
        let mut mission = cx.tx.mission(before.id)?;
        let ceiling = accounts::ceiling(cx)?;
        let mut director = cx.tx.agent(&before.director)?;
        if director.mission == Some(before.id) {
            director.mission = None;
        }
        if mission.session.is_some() {
            director.handed_over = director.handed_over.plus(mission.used_by_session(cx.now));
        }
        cx.tx.save_agent(&director)?;
        mission.inherited = mission.account.used(cx.now);
        // The mission may now spend no more than what is left of the new session's ceiling.
        if !mission.budget_by_operator {
            let used = mission.inherited;
            let limit = mission.account.limit;
            let allowed = |measure| {
                ceiling.remaining()[measure].map(|left| left.saturating_add(used[measure]))
            };
            mission.account.limit =
                Limits::from_fn(|measure| limit[measure].into_iter().chain(allowed(measure)).min());
        }
        mission.director = me.id.clone();
        mission.session = me.session().cloned();
        mission.hooks = cx.caller.hooked == Some(true);
        mission.active_at = Some(cx.now);
        mission.is_director_idle = false;
        mission.version += 1;
        cx.tx.save_mission(&mission)?;
        direct(cx, &mission)?;
        cx.log(
            mission.id,
            EventKind::MissionAttached,
            json!({ "from": before.director }),
        )?;
        Ok(mission)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completed,
    Cancelled,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub mission_id: Option<MissionId>,
    pub outcome: Ending,
    pub accept_failed: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Closed {
    #[serde(flatten)]
    pub mission: Summary,
    /// False if the worktree was not examined, because no snapshots cover it.
    pub snapshots: bool,
    /// The checks that were run again, and passed.
    pub rechecked: Option<Vec<String>>,
    /// The changes that belong to no committed task.
    pub unowned: Option<Files>,
}

impl Operation for Close {
    const NAME: &str = "mission_close";
    const ABOUT: &str = "End a mission. completed needs every task ended and the checks passing; cancelled cancels what is open.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Closed;

    fn apply(&self, cx: &Context) -> Result<Closed, Abort> {
        let mut mission = authority::mission_or_own(cx, self.mission_id)?;
        authority::require_director(cx, &mission, "close it")?;
        let state = match self.outcome {
            Ending::Completed => MissionState::Completed,
            Ending::Cancelled => MissionState::Cancelled,
        };
        if mission.state == state {
            return Ok(Closed {
                mission: (&mission).into(),
                snapshots: mission.closed_with_snapshots,
                rechecked: None,
                unowned: None,
            });
        }
        // Only the operator can close a paused mission, since closing would end the person's pause.
        if cx.is_operator() {
            mission.require_open()
        } else {
            mission.require_active()
        }?;
        cx.require_version(mission.id, mission.version)?;
        if state == MissionState::Completed {
            mission.require_complete(
                &cx.tx.count_by_state(mission.id)?,
                self.accept_failed == Some(true),
            )?;
        }
        let findings = closing_checks::examine(
            cx,
            &mission,
            state == MissionState::Completed && !cx.is_operator(),
        )?;
        for mut task in cx.tx.live_children(mission.id, None)? {
            lifecycle::advance_unasked(
                cx,
                &mut task,
                Action::Cancel(format!("{} is cancelled.", mission.id)),
            )?;
        }
        mission.closed_with_snapshots = findings.has_snapshots;
        mission.state = state;
        mission.account.ended_at = Some(cx.now);
        mission.closed_exhausted = mission.account.is_exhausted(cx.now);
        mission.version += 1;
        cx.tx.save_mission(&mission)?;
        let closed = Closed {
            mission: (&mission).into(),
            snapshots: findings.has_snapshots,
            rechecked: listed(findings.checks.into_iter().map(|run| run.name)),
            unowned: Files::if_any(&findings.unowned, MAX_FILES_IN_A_BRIEF),
        };
        let data = json!({ "state": state, "accept_failed": self.accept_failed, "snapshots": closed.snapshots, "rechecked": closed.rechecked, "unowned": closed.unowned });
        cx.log(mission.id, EventKind::MissionClosed, data)?;
        Ok(closed)
    }
}
