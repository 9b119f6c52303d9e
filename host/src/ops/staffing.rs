//! What is asked before an agent is put to work, whether Codex spawns it, wakes it, or it is a worker on the bus.

use super::accounts::AccountChain;
use super::gates::effort_request;
use crate::domain::{Action, Agent, Code, Duty, Error, Mission, Result, State, Task, ThreadInfo};
use crate::engine::{Abort, Context};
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

    pub fn ask_to_spend(&self, mission: &Mission, task: Option<&Task>, duty: Duty) -> Result<()> {
        let (accounts, me) = (
            self.account_chain(mission.id, task.map(|task| task.id))?,
            self.me()?,
        );
        let ruling = self.rule(
            &accounts.spending_request("spawn", duty == Duty::Review, self.now),
            &me,
            Some(mission),
            task,
        )?;
        let Some(mut denial) = ruling.denial else {
            return Ok(());
        };
        let own = self.account_chain(mission.id, me.task())?;
        if own.is_exhausted(self.now) {
            denial = with_way_out(denial, &me, &own);
        } else if denial.code == Code::PolicyDenied && accounts.is_exhausted(self.now) {
            denial.hint = "Raise it with task_set_budget first, or cancel the task.".into();
        }
        Err(denial)
    }

    pub fn require_no_lasting_stop(&self, me: &Agent) -> Result<()> {
        let stopped = self
            .mission_around(me)?
            .filter(|mission| mission.closed_exhausted);
        stopped.map_or(Ok(()), |mission| {
            self.ask_to_spend(&mission, None, Duty::Work)
        })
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

/// Spells out the calls that still pass.
pub fn with_way_out(denial: Error, me: &Agent, accounts: &AccountChain) -> Error {
    if denial.code != Code::PolicyDenied {
        return denial;
    }
    let hint = match accounts.task() {
        Some(task) if task.worker() == Some(&me.id) => {
            format!(
                "Call result_submit_candidate or task_block for {}, and end your turn.",
                task.id
            )
        }
        Some(_) => "End your turn.".into(),
        None if accounts.mission.is_open() => format!(
            "You may still wait, verify and commit. Only the user can add more, with `hcx mission budget {}`.",
            accounts.mission.id
        ),
        None => "Tell the user where the work stands, and end your turn.".into(),
    };
    Error { hint, ..denial }
}
