//! What is asked before an agent is put to work, whether Codex spawns it, wakes it, or it is a worker on the bus.

use crate::domain::{Action, Agent, Code, Duty, Mission, Result, State, Task, ThreadInfo};
use crate::engine::{Abort, Context};
use crate::features::tasks::effort::effort_request;
use crate::policy::Request;
use crate::policy::v1::spawn_gate;

impl Context<'_> {
    /// The mission whose rules bind what the agent starts. A child stays bound after it has closed.
    pub fn governing_mission(&self, me: &Agent) -> Result<Option<Mission>> {
        Ok(self
            .mission_around(me)?
            .filter(|mission| mission.is_open() || me.assignment.is_some() && me.is_child_thread()))
    }

    pub fn require_parent(&self, mission: &Mission, task: &Task) -> Result<()> {
        if self.supervisors(mission, task)?.first() == Some(&self.caller.id) {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!("{} is not yours to hand out.", task.id),
            "Spawn only the tasks that you allocated.",
        )
    }

    pub fn require_needed_duty(&self, task: &Task) -> Result<Duty> {
        if let Some(duty) = task.needed_duty() {
            return Ok(duty);
        }
        let mut refusal = self.why_unavailable(task)?;
        if task.state() == State::Candidate {
            refusal.hint =
                "Call result_check before you spawn a reviewer, or judge it yourself with result_verify."
                    .into();
        }
        Err(refusal)
    }

    /// The gates for putting any agent, new or woken, on a task.
    pub fn ask_to_staff(&self, mission: &Mission, task: &Task, duty: Duty) -> Result<()> {
        let ancestors = self.tx.ancestors(task)?;
        let held = ancestors
            .iter()
            .find(|ancestor| ancestor.worker().is_some());
        self.ask_spawn(
            "spawn",
            mission,
            task,
            duty,
            held.map_or(Mission::DIRECTOR_ROLE, |parent| &parent.role),
        )?;
        self.ask_to_spend(mission, Some(task), duty)
    }

    /// Out of a mission, only a team's components have a say.
    pub fn ask_out_of_mission(
        &self,
        me: &Agent,
        role: Option<&str>,
        asked: &ThreadInfo,
    ) -> Result<()> {
        let depth = self.lineage(me)?.0.len().max(me.is_child_thread().into()) as u32 + 1;
        let request = spawn_gate::Request {
            step: "spawn".into(),
            parent_role: None,
            role: role.map(String::from),
            depth,
            siblings: 0,
        };
        self.ask(Request::Spawn(request), None, None)?;
        self.ask(effort_request("spawn", role, asked, false), None, None)
    }

    /// Claims and starts the task on the caller's behalf.
    pub fn take_up(&self, task: &mut Task, duty: Duty) -> Result<(), Abort> {
        self.claim(&self.tx.mission(task.mission)?, task, None)?;
        if duty == Duty::Work {
            Ok(self.advance(task, Action::Start)?)
        } else {
            Ok(())
        }
    }
}

impl Context<'_> {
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
}
