use super::Tx;
use crate::domain::{Agent, AgentId, MissionId, Result, TaskId, ThreadId};

impl Tx<'_> {
    /// Loads an agent. One that the ledger has never seen is returned as a new record.
    pub fn agent(&self, id: &AgentId) -> Result<Agent> {
        let known = self.document(
            "SELECT doc FROM agents WHERE scope = ? AND id = ?",
            (self.scope, id),
        )?;
        Ok(known.unwrap_or_else(|| Agent::new(id.clone())))
    }

    pub fn save_agent(&self, agent: &Agent) -> Result<()> {
        let running_in = if agent.hook_state.running {
            agent.mission
        } else {
            None
        };
        self.execute(
            "INSERT INTO agents (scope, id, task, running_in, doc) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (scope, id) DO UPDATE SET task = ?3, running_in = ?4, doc = ?5 WHERE agents.doc != ?5",
            (
                self.scope,
                &agent.id,
                agent.task(),
                running_in,
                serde_json::to_string(agent)?,
            ),
        )
    }

    /// Oldest first.
    pub fn agents_of(&self, task: TaskId) -> Result<Vec<Agent>> {
        self.documents(
            "SELECT doc FROM agents WHERE scope = ? AND task = ? ORDER BY rowid",
            (self.scope, task),
        )
    }

    pub fn running_agents(&self, mission: MissionId) -> Result<Vec<Agent>> {
        self.documents(
            "SELECT doc FROM agents WHERE scope = ? AND running_in = ? ORDER BY rowid",
            (self.scope, mission),
        )
    }

    pub fn has_running_children(&self, session: &ThreadId) -> Result<bool> {
        let sql = "SELECT doc FROM agents INDEXED BY agents_running WHERE scope = ? AND running_in IS NOT NULL";
        let running: Vec<Agent> = self.documents(sql, [self.scope])?;
        Ok(running
            .iter()
            .any(|agent| agent.seen.session.as_ref() == Some(session)))
    }
}
