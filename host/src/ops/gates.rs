//! Puts a step to the policies, with the facts that they may read.

use crate::domain::{Agent, AgentId, Duty, Mission, Result, Subject, Task, ThreadInfo};
use crate::engine::Context;
use crate::policy::v1::{self, effort_gate, review_gate, spawn_gate};
use crate::policy::{Facts, Occasion, Request, Ruling};

/// Far beyond any real tree. It ends a chain of parents that loops.
const MAX_LINEAGE: usize = 64;

impl Context<'_> {
    /// Refuses what an enforcing policy denies, and passes its warnings on to the caller.
    pub fn ask(
        &self,
        request: Request,
        mission: Option<&Mission>,
        task: Option<&Task>,
    ) -> Result<()> {
        let ruling = self.rule(&request, &self.me()?, mission, task)?;
        ruling
            .warnings
            .into_iter()
            .for_each(|warning| self.warn(warning.message));
        ruling.denial.map_or(Ok(()), Err)
    }

    pub fn rule(
        &self,
        request: &Request,
        me: &Agent,
        mission: Option<&Mission>,
        task: Option<&Task>,
    ) -> Result<Ruling> {
        let mut ruling = self.rule_unrecorded(request, me, mission, task)?;
        self.call
            .note_decisions(std::mem::take(&mut ruling.decisions));
        Ok(ruling)
    }

    /// As `rule`, leaving the decisions in the ruling for the caller to record.
    pub fn rule_unrecorded(
        &self,
        request: &Request,
        me: &Agent,
        mission: Option<&Mission>,
        task: Option<&Task>,
    ) -> Result<Ruling> {
        let policies = &self.call.service.policies;
        let occasion = match mission {
            Some(mission) if mission.budget_by_operator || mission.task_budget_by_operator => {
                Occasion::UnderOperatorsLimits
            }
            Some(_) => Occasion::InMission,
            None => Occasion::OutOfMission,
        };
        if policies.on(request.gate(), occasion).next().is_none() {
            return Ok(Ruling::default());
        }
        let step = request.step();
        // A task that is refused at allocation never exists, and its id goes to the next one.
        let subject = Subject {
            mission: mission.map(|it| it.id),
            task: task.map(|it| it.id).filter(|_| step != "allocate"),
        };
        Ok(policies.rule(request, self.facts(me, mission, task)?, subject, occasion))
    }

    fn facts(&self, me: &Agent, mission: Option<&Mission>, task: Option<&Task>) -> Result<Facts> {
        let (spawned_by, lineage_known) = self.lineage(me)?;
        let kind = match me.id {
            AgentId::Operator => "operator",
            AgentId::Declared(_) => "declared",
            AgentId::Thread(_) => "thread",
        };
        let role = match (mission, me.assignment) {
            (Some(mission), _) if mission.director == me.id => Some(Mission::DIRECTOR_ROLE.into()),
            (Some(mission), Some((own, duty))) if me.mission == Some(mission.id) => {
                Some(match task {
                    Some(task) if task.id == own => task.role_for(duty).into(),
                    _ => self.tx.task(own)?.role_for(duty).into(),
                })
            }
            _ => None,
        };
        Ok(Facts {
            caller: v1::Agent {
                id: me.id.to_string(),
                kind: kind.into(),
                role,
                spawned_by,
                lineage_known,
            },
            mission: mission.map(|it| v1::Mission {
                id: it.id.to_string(),
                objective: it.objective.clone(),
                risk: it.risk.to_string(),
            }),
            task: task.map(task_facts),
            roles: Facts::roles_of(self.settings),
            asked_at: self.now.seconds_since(Default::default()),
        })
    }

    /// Who spawned the agent, nearest first, and whether that reaches a root.
    pub fn lineage(&self, agent: &Agent) -> Result<(Vec<String>, bool)> {
        let (mut spawners, mut last) = (Vec::new(), agent.clone());
        while let Some(parent) = last.spawner().filter(|_| spawners.len() < MAX_LINEAGE) {
            // A worker's starter has a session of its own.
            let session = last
                .session()
                .filter(|_| last.seen.parent.is_some())
                .cloned();
            last = self.tx.agent(&parent)?;
            last.seen.session = last.seen.session.or(session);
            spawners.push(last.id.to_string());
        }
        Ok((spawners, !last.is_child_thread()))
    }

    /// May `parent_role` have an agent of `role` work on `task`?
    pub fn ask_spawn(
        &self,
        step: &str,
        mission: &Mission,
        task: &Task,
        duty: Duty,
        parent_role: &str,
    ) -> Result<()> {
        let request = spawn_gate::Request {
            step: step.into(),
            parent_role: Some(parent_role.into()),
            role: Some(task.role_for(duty).into()),
            depth: self.tx.ancestors(task)?.len() as u32 + 1,
            siblings: if step == "allocate" {
                self.tx.subtree(task.mission, task.parent)?.children
            } else {
                0
            },
        };
        self.ask(Request::Spawn(request), Some(mission), Some(task))
    }

    /// May an agent that is yet to start take `task` with this model and effort?
    pub fn ask_effort(&self, step: &str, mission: &Mission, task: &Task, duty: Duty) -> Result<()> {
        let spawn = self.spawn_for(task, duty)?;
        let planned = ThreadInfo {
            model: Some(spawn.model),
            effort: Some(spawn.reasoning_effort),
            ..ThreadInfo::default()
        };
        self.ask(
            effort_request(step, Some(task.role_for(duty)), &planned, false),
            Some(mission),
            Some(task),
        )
    }

    pub fn ask_review(
        &self,
        step: &str,
        mission: &Mission,
        task: &Task,
        approved: bool,
    ) -> Result<()> {
        let (progress, caller) = (&task.progress, &self.caller.id);
        let relation = match self
            .supervisors(mission, task)?
            .iter()
            .position(|supervisor| supervisor == caller)
        {
            Some(0) => "parent",
            Some(_) => "ancestor",
            None if step == "assign" || task.reviewer() == Some(caller) => "reviewer",
            None => "none",
        };
        // A verifier who finds the check gate still due passes it too.
        let checker = progress
            .checked
            .as_ref()
            .map(|review| &review.by)
            .or((step == "verify").then_some(caller));
        let request = review_gate::Request {
            step: step.into(),
            approved,
            relation: relation.into(),
            producers: progress.producers.iter().map(AgentId::to_string).collect(),
            checker: checker.map(AgentId::to_string),
            verifier: progress
                .verified
                .as_ref()
                .map(|review| review.by.to_string()),
        };
        self.ask(Request::Review(request), Some(mission), Some(task))
    }
}

pub fn effort_request(
    step: &str,
    role: Option<&str>,
    seen: &ThreadInfo,
    thread_exists: bool,
) -> Request {
    let (model, effort) = (seen.model.clone(), seen.effort.clone());
    Request::Effort(effort_gate::Request {
        step: step.into(),
        role: role.map(String::from),
        model,
        effort,
        thread_exists,
    })
}

fn task_facts(task: &Task) -> v1::Task {
    let files = task
        .progress
        .candidate
        .iter()
        .flat_map(|candidate| &candidate.files);
    v1::Task {
        id: task.id.to_string(),
        name: task.name.clone(),
        objective: task.objective.clone(),
        role: task.role.clone(),
        model: task.model.clone(),
        effort: task.effort.clone(),
        risk: task.risk.to_string(),
        attempt: task.attempt(),
        checks: task.checks.clone(),
        writes: task
            .writes
            .iter()
            .map(|path| path.as_str().into())
            .collect(),
        files: files.map(|file| file.path.as_str().into()).collect(),
    }
}
