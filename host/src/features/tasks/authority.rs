//! Where the caller stands: its mission, and who may manage a task. No policy can change these answers.

use crate::domain::{Access, Agent, AgentId, Code, Mission, MissionId, Result, Task, TaskId, text};
use crate::engine::Context;

impl Context<'_> {
    /// The mission of the agent, or else of its session's root.
    pub fn mission_around(&self, agent: &Agent) -> Result<Option<Mission>> {
        let id = match agent.session() {
            Some(root) if agent.mission.is_none() && agent.is_child_thread() => {
                self.tx.agent(&AgentId::Thread(root.clone()))?.mission
            }
            _ => agent.mission,
        };
        id.map(|id| self.tx.mission(id)).transpose()
    }

    /// The mission named, or else the caller's own. Someone who is no thread may also mean the only one.
    pub fn mission_or_own(&self, named: Option<MissionId>) -> Result<Mission> {
        if let Some(id) = named {
            return self.tx.mission(id);
        }
        let own = self.mission_around(&self.me()?)?;
        let is_thread = self.caller.id.thread().is_some();
        if let Some(own) = own.clone().filter(|own| own.is_open() || is_thread) {
            return Ok(own);
        }
        let open = self.tx.open_missions()?;
        let hint = match &open[..] {
            [] if !is_thread && let Some(last) = own.or(self.tx.latest_missions(1)?.pop()) => {
                return Ok(last);
            }
            [only] if !is_thread => return Ok(only.clone()),
            [] => "Start one with mission_create.".into(),
            _ => format!(
                "Name one of the open missions: {}.",
                text::join(open.iter().map(|mission| mission.id))
            ),
        };
        Code::NotFound.refuse("You are in no mission.", hint)
    }

    /// A task that the caller means to act on, and its mission.
    pub fn task_and_mission(&self, id: TaskId) -> Result<(Task, Mission)> {
        let task = self.tx.task(id)?;
        let mission = self.tx.mission(task.mission)?;
        self.require_admission(&mission)?;
        Ok((task, mission))
    }

    /// Whoever holds the tasks above it, nearest first, and last the director. The first is its parent.
    pub fn supervisors(&self, mission: &Mission, task: &Task) -> Result<Vec<AgentId>> {
        let ancestors = self.tx.ancestors(task)?;
        Ok(ancestors
            .iter()
            .filter_map(Task::worker)
            .chain([&mission.director])
            .cloned()
            .collect())
    }

    pub fn supervises(&self, mission: &Mission, task: &Task) -> Result<bool> {
        Ok(self.is_operator() || self.supervisors(mission, task)?.contains(&self.caller.id))
    }

    pub fn require_supervisor(&self, mission: &Mission, task: &Task, what: &str) -> Result<()> {
        if self.supervises(mission, task)? {
            return Ok(());
        }
        let message = format!(
            "Only {}'s parent, an ancestor or the operator may {what} it.",
            task.id
        );
        Code::Forbidden.refuse(message, "Leave that to its parent.")
    }

    pub fn require_director(&self, mission: &Mission, what: &str) -> Result<()> {
        if self.is_operator() || mission.director == self.caller.id {
            return Ok(());
        }
        let message = format!("Only {}'s director or the operator may {what}.", mission.id);
        Code::Forbidden.refuse(
            message,
            "Leave that to the director. A new root thread can take over with mission_attach.",
        )
    }
}

impl Context<'_> {
    /// Where the server confines missions, refuses an agent's token that has no part in this one.
    pub fn require_admission(&self, mission: &Mission) -> Result<()> {
        let Some(token) = self
            .call
            .request
            .token
            .as_ref()
            .filter(|it| it.access != Access::Operator)
        else {
            return Ok(());
        };
        if self
            .settings
            .serving
            .admits(&token.name, mission.director.token().as_ref())
        {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!("{} belongs to another token.", mission.id),
            "Leave it alone. The server's administrator can add this token to server.mission_guests.",
        )
    }
}
