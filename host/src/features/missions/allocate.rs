//! Creating tasks, a batch at a time.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::refusals::Refusals;
use super::specs::{self, Spec};
use super::writes::{Territory, Wish};
use super::{spawn_gates, writes};
use crate::domain::{
    Account, Code, Duty, EventKind, Limits, Mission, MissionId, Progress, Result, State, Step,
    Task, TaskId, text,
};
use crate::engine::reply::{PAGE_BYTES, json_bytes};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, Problems};
use crate::features::changes::copies;
use crate::features::limits::accounts;
use crate::features::memory::vectors;
use crate::features::tasks::views::{self, TaskOutlook, budget_if_any};
use crate::features::tasks::{authority, effort, lifecycle};
use crate::protocol::queries::needs_machine;

const MAX_BATCH: usize = 100;
/// Only this many of the newest siblings are compared for overlapping `writes`, so that allocating
/// takes the same time in a mission of any size.
const MAX_SIBLINGS_COMPARED: u32 = 200;
/// This bounds hcx's own recursion, however deep the spawn policy lets tasks nest.
const MAX_DEPTH: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allocate {
    mission_id: Option<MissionId>,
    parent_task_id: Option<TaskId>,
    tasks: Vec<Spec>,
    #[serde(skip)]
    meanings: vectors::OfTasks,
}

#[derive(Serialize, JsonSchema)]
pub struct Allocated {
    tasks: Vec<TaskOutlook>,
}

impl Operation for Allocate {
    const NAME: &str = "task_allocate";
    const ABOUT: &str = "Create tasks under yours, all or none. Then call spawn_agent with each ready task's `spawn`. \
        role, model, effort: from your `roles` or brief. depends_on: ids or sibling names. inputs: artifact sha256s. \
        checks: names from the settings. writes: the path prefixes that it may edit; write_patterns: globs. \
        workspace: another git worktree to work in. isolate: work in a private copy, merged at commit.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Allocated;

    fn check_arguments(
        call: &Call,
        arguments: &mut Value,
        problems: &mut Problems,
    ) -> Result<(), Abort> {
        specs::check(call, arguments, problems)
    }

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        let specs = self.tasks.iter().take(MAX_BATCH);
        let objectives: Vec<_> = specs.map(|spec| spec.objective.0.as_str()).collect();
        self.meanings = vectors::of_tasks(call, &objectives)?;
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Allocated, Abort> {
        if !(1..=MAX_BATCH).contains(&self.tasks.len()) {
            let code = if self.tasks.is_empty() {
                Code::InvalidArgument
            } else {
                Code::TooLarge
            };
            return code.refuse(
                format!("tasks has {} entries.", self.tasks.len()),
                format!("Send 1 to {MAX_BATCH} at a time."),
            );
        }
        if cx.caller.workplace.is_none()
            && self
                .tasks
                .iter()
                .any(|spec| spec.checks.iter().flatten().next().is_some())
        {
            return Err(needs_machine("Checks run on an agent's own machine").into());
        }
        let (mission, parent) = self.place(cx)?;
        let wishes: Vec<_> = self
            .tasks
            .iter()
            .map(|spec| Wish {
                writes: spec.writes.clone().unwrap_or_default(),
                patterns: spec.write_patterns.clone().unwrap_or_default(),
                workspace: spec.workspace.clone(),
            })
            .collect();
        let territories = writes::locate(cx, &mission, wishes)?;
        let batch = Batch {
            cx,
            mission: &mission,
            parent: parent.as_ref(),
        };
        let Created { ids, fresh } = batch.create_all(&self.tasks, territories)?;
        lifecycle::require_no_cycle(cx, fresh.iter().copied(), |task| task.name.clone())?;
        for &id in &fresh {
            let mut task = cx.tx.task(id)?;
            let data = json!({ "name": task.name, "role": task.role, "text": task.objective, "budget": budget_if_any(task.account.limit) });
            cx.log(&task, EventKind::TaskAllocated, data)?;
            lifecycle::unlock(cx, &mut task)?;
        }
        // This comes after all that could refuse the batch, so that it leaves no copies behind.
        for task in ids.iter().map(|&id| cx.tx.task(id)) {
            let task = task?;
            if task.state() == State::Ready {
                copies::ensure(cx, &mission, &task)?;
            }
        }
        for (&id, vector) in ids.iter().zip(&self.meanings.vectors) {
            cx.tx.save_task_vector(id, self.meanings.model, vector)?;
        }
        batch.warn_of_overlaps(fresh.into_iter())?;
        if !batch.note_hooks()? && cx.caller.id.thread().is_some() {
            cx.warn("Hooks are off: tell each child its task id, and to call task_claim first.");
        }
        Ok(reply(cx, ids.into_iter())?)
    }
}

/// Lists every task. If the spawns do not all fit in the reply, the last ones are left for
/// `task_get`.
fn reply(cx: &Context, ids: impl Iterator<Item = TaskId>) -> Result<Allocated> {
    let mut tasks = Vec::new();
    for id in ids {
        let task = cx.tx.task(id)?;
        let mut outlook = views::outlook(cx, &task)?;
        if task.state() == State::Pending {
            outlook.spawn = Some(cx.conventions().spawn_arguments(views::spawn_for(
                cx,
                &task,
                Duty::Work,
            )?));
        }
        tasks.push(outlook);
    }
    let mut bytes = json_bytes(&tasks);
    for task in tasks.iter_mut().rev() {
        if bytes > PAGE_BYTES {
            bytes -= json_bytes(&(task.spawn.take(), task.waiting_for.take()));
            cx.warn("Some spawns are left out for room. task_get has them.");
        }
    }
    Ok(Allocated { tasks })
}

impl Allocate {
    /// Finds the mission and the parent task, and refuses a caller who may not add tasks there.
    fn place(&self, cx: &Context) -> Result<(Mission, Option<Task>)> {
        let me = cx.me()?;
        let named = self.parent_task_id.map(|id| cx.tx.task(id)).transpose()?;
        let mission = authority::mission_or_own(
            cx,
            self.mission_id.or(named.as_ref().map(|task| task.mission)),
        )?;
        mission.require_active()?;
        let is_worker =
            me.mission == Some(mission.id) && mission.director != me.id && !cx.is_operator();
        let own = if is_worker { me.task() } else { None };
        let Some(parent) = named.map(Ok).or(own.map(|id| cx.tx.task(id))).transpose()? else {
            authority::require_director(cx, &mission, "add top-level tasks")?;
            return Ok((mission, None));
        };
        if parent.mission != mission.id {
            let message = format!("{} belongs to {}.", parent.id, parent.mission);
            return Code::InvalidArgument.refuse(message, "Leave mission_id out.");
        }
        if !cx.is_operator()
            && parent.holder() != Some(&me.id)
            && !parent.progress.producers.contains(&me.id)
        {
            return Code::Forbidden.refuse(
                format!("Only {}'s holder may add tasks under it.", parent.id),
                "Leave parent_task_id out.",
            );
        }
        if !cx.is_operator() {
            parent.require_holder(&me.id)?;
        }
        if parent.state().is_held() {
            Ok((mission, Some(parent)))
        } else {
            Err(parent.wrong_state())
        }
    }
}

struct Batch<'a> {
    cx: &'a Context<'a>,
    mission: &'a Mission,
    parent: Option<&'a Task>,
}

struct Created {
    /// One task for each spec.
    ids: Vec<TaskId>,
    /// Those that an earlier call had not already created.
    fresh: Vec<TaskId>,
}

impl Batch<'_> {
    fn create_all(&self, specs: &[Spec], territories: Vec<Territory>) -> Result<Created> {
        let mut refusals = Refusals::default();
        let mut ids = Vec::new();
        let mut fresh = Vec::new();
        let mut refused = Vec::new();
        for (index, (spec, territory)) in specs.iter().zip(territories).enumerate() {
            let outcome = self.repeat_of(spec).and_then(|repeated| match repeated {
                Some(id) => Ok((id, false)),
                None => Ok((self.create(spec, territory)?, true)),
            });
            match refusals.note(index, outcome)? {
                Some((id, is_fresh)) => {
                    ids.push(id);
                    fresh.extend(is_fresh.then_some((index, spec, id)));
                }
                None => refused.push(spec.name()),
            }
        }
        for &(index, spec, id) in &fresh {
            let mut dependencies = spec.depends_on.iter().flatten();
            if !dependencies.any(|name| refused.contains(&name.trim())) {
                refusals.note(index, self.link(spec, id, specs))?;
            }
        }
        refusals.require_none()?;
        let fresh = fresh.into_iter().map(|(.., id)| id).collect();
        Ok(Created { ids, fresh })
    }

    fn sibling(&self, name: &str) -> Result<Option<Task>> {
        self.cx
            .tx
            .child_named(self.mission.id, self.parent.map(|parent| parent.id), name)
    }

    fn repeat_of(&self, spec: &Spec) -> Result<Option<TaskId>> {
        match self.sibling(spec.name())? {
            Some(task)
                if task.request == spec.digest()
                    && (task.state().is_live() || task.state() == State::Committed) =>
            {
                Ok(Some(task.id))
            }
            Some(task) if task.state().is_live() => Code::Conflict.refuse(
                format!(
                    "{} is already named {:?}, and is {}.",
                    task.id,
                    task.name,
                    task.state()
                ),
                "Carry on with that task, or choose another name.",
            ),
            _ => Ok(None),
        }
    }

    fn create(&self, spec: &Spec, territory: Territory) -> Result<TaskId> {
        let cx = self.cx;
        let mission = self.mission;
        match self.parent {
            Some(parent) => cx.require_version(parent.id, parent.version)?,
            None => cx.require_version(mission.id, mission.version)?,
        }
        let mut task = self.draft(spec, territory)?;
        if spec.isolate == Some(true) {
            copies::assign(cx, mission, &mut task)?;
        }
        let mut payers = cx
            .tx
            .account_chain(mission.id, self.parent.map(|parent| parent.id))?;
        if payers.tasks.len() >= MAX_DEPTH {
            return Code::TooLarge.refuse(
                format!("Tasks nest at most {MAX_DEPTH} deep."),
                "Do the work yourself.",
            );
        }
        let parent_role = self
            .parent
            .map_or(Mission::DIRECTOR_ROLE, |parent| &parent.role);
        spawn_gates::ask_spawn(cx, Step::Allocate, mission, &task, Duty::Work, parent_role)?;
        effort::ask_effort(cx, Step::Allocate, mission, &task, Duty::Work)?;
        let limit = task.account.limit;
        accounts::ask_to_reserve(
            cx,
            Step::Allocate,
            Limits {
                children: Some(limit.children.unwrap_or(0) + 1),
                ..limit
            },
            &payers,
            &task,
        )?;
        accounts::warn_if_unpriced(cx, limit, &task.role);
        payers
            .accounts_mut()
            .for_each(|account| account.summed.children += 1);
        payers.heartbeat(&cx.caller.id, cx.now);
        cx.tx.save_accounts(&payers)?;
        cx.tx.save_task(&task)?;
        Ok(task.id)
    }

    fn draft(&self, spec: &Spec, territory: Territory) -> Result<Task> {
        let cx = self.cx;
        let name = spec.name();

        let territory = territory.under(self.parent, name)?;
        let mut checks = if self.parent.is_none() || spec.isolate == Some(true) {
            cx.settings.required_checks()
        } else {
            vec![]
        };
        for check in spec.checks.iter().flatten() {
            checks.extend((!checks.contains(check)).then(|| check.clone()));
        }
        spec.inputs
            .iter()
            .flatten()
            .try_for_each(|&input| cx.tx.artifact(input).map(drop))?;
        let role = cx.settings.role(&spec.role)?;
        Ok(Task {
            id: cx.tx.next_task_id()?,
            mission: self.mission.id,
            parent: self.parent.map(|parent| parent.id),
            version: 0,
            name: name.into(),
            objective: spec.objective.0.clone(),
            role: spec.role.clone(),
            model: spec.model.clone().unwrap_or_else(|| role.model()),
            effort: spec.effort.clone().unwrap_or_else(|| role.lowest_effort()),
            risk: match self.parent {
                Some(parent) => spec.risk.unwrap_or(parent.risk),
                None => spec.risk.unwrap_or_default().max(self.mission.risk),
            },
            done_criteria: spec.done_criteria.clone().unwrap_or_default(),
            depends_on: vec![],
            inputs: spec.inputs.clone().unwrap_or_default(),
            checks,
            writes: territory.writes,
            write_patterns: territory.patterns,
            workspace: territory.workspace,
            merges_into: None,
            max_attempts: cx.settings.max_attempts,
            progress: Progress::default(),
            account: Account {
                limit: spec.budget.clone().unwrap_or_default().limits(),
                ..Account::default()
            },
            worker_threads: 0,
            reviewer_threads: 0,
            spawned_at: None,
            is_parent_reminded: false,
            request: spec.digest(),
        })
    }

    /// Finds the task that an entry of `depends_on` means. A sibling's name comes ahead of a loosely written id, such as `2`.
    fn dependency(&self, written: &str, batch: &[Spec]) -> Result<Option<Task>> {
        if let Ok(id) = written.parse() {
            return self.cx.tx.find_task(id);
        }
        let written = written.trim();
        if let Some(sibling) = self.sibling(written)? {
            return Ok(Some(sibling));
        }
        if let Some(name) = text::in_any_case(written, batch.iter().map(Spec::name)) {
            return self.sibling(name);
        }
        match written.strip_prefix(['t', 'T']).unwrap_or(written).parse() {
            Ok(number) => self.cx.tx.find_task(TaskId(number)),
            Err(_) => Ok(None),
        }
    }

    /// Resolves a task's `depends_on`. It runs once the whole batch exists, so that a task may name
    /// a later one.
    fn link(&self, spec: &Spec, id: TaskId, batch: &[Spec]) -> Result<()> {
        let mut task = self.cx.tx.task(id)?;
        for written in spec.depends_on.iter().flatten() {
            let found = self.dependency(written, batch)?;
            let Some(mut dependency) = found.filter(|it| it.mission == task.mission) else {
                let message = format!(
                    "{} depends on {written:?}, which is no sibling's name and no task of this mission.",
                    task.name
                );
                return Code::NotFound.refuse(message, "Check it against mission_get.");
            };
            while let Some(replacement) = dependency.progress.superseded_by {
                dependency = self.cx.tx.task(replacement)?;
            }
            if matches!(dependency.state(), State::Failed | State::Cancelled) {
                let message = format!(
                    "{} depends on {}, which is {}.",
                    task.name,
                    dependency.id,
                    dependency.state()
                );
                return Code::InvalidState
                    .refuse(message, "Depend on a task that can still be committed.");
            }
            task.depends_on
                .extend((!task.depends_on.contains(&dependency.id)).then_some(dependency.id));
        }
        // A new task is at version 1. One that is about to become ready starts at 0, since that
        // step raises it.
        task.version = (!lifecycle::awaited_by(self.cx, &task)?.is_empty()).into();
        self.cx.tx.save_dependencies(&task)
    }

    /// Warns of tasks that could edit the same files at the same time. A task's `writes` lie inside
    /// its parent's, so it is enough to compare siblings.
    fn warn_of_overlaps(&self, fresh: impl Iterator<Item = TaskId>) -> Result<()> {
        let parent = self.parent.map(|parent| parent.id);
        let mut siblings =
            self.cx
                .tx
                .latest_live_children(self.mission.id, parent, MAX_SIBLINGS_COMPARED)?;
        siblings.reverse();
        let by_id: HashMap<_, _> = siblings.iter().map(|task| (task.id, task)).collect();
        let follows = |later: &Task, earlier: TaskId| {
            let mut seen = std::collections::HashSet::new();
            let mut unvisited = later.depends_on.clone();
            while let Some(id) = unvisited.pop() {
                if let Some(task) = by_id.get(&id)
                    && seen.insert(id)
                {
                    unvisited.extend(&task.depends_on);
                }
            }
            seen.contains(&earlier)
        };

        for task in fresh
            .filter_map(|id| by_id.get(&id))
            .filter(|task| task.may_edit())
        {
            let clash = siblings
                .iter()
                .filter(|other| {
                    other.id < task.id && other.may_edit() && other.workspace == task.workspace
                })
                .find_map(|other| {
                    let shared = task
                        .writes
                        .iter()
                        .find(|a| other.writes.iter().any(|b| a.contains(b) || b.contains(a)))?;
                    (!follows(task, other.id) && !follows(other, task.id))
                        .then_some((other.id, shared.as_str()))
                });
            if let Some((other, path)) = clash {
                self.cx.warn(format!(
                    "{other} and {} both write {path}. Run them one after the other.",
                    task.id
                ));
            }
        }
        Ok(())
    }

    /// Updates the mission's record of whether hooks run, and returns it. Codex can stop trusting
    /// them between two turns, and only the director's own calls show that.
    fn note_hooks(&self) -> Result<bool> {
        let mut mission = self.cx.tx.mission(self.mission.id)?;
        if let Some(hooked) = self
            .cx
            .caller
            .hooked
            .filter(|&it| it != mission.hooks && mission.director == self.cx.caller.id)
        {
            mission.hooks = hooked;
            self.cx.tx.save_mission(&mission)?;
        }
        Ok(mission.hooks)
    }
}
