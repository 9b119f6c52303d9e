use super::Tx;
use super::record_tables::Table;
use super::sql::Params;
use crate::domain::{Agent, AgentId, Meter, MissionId, Result, TaskId, ThreadId};

/// Its task, the mission that it is running in, and its session.
fn indexed_columns(agent: &Agent) -> (Option<TaskId>, Option<MissionId>, Option<String>) {
    let running_in = agent.mission.filter(|_| agent.hook_state.running);
    (
        agent.task(),
        running_in,
        agent.session().map(ToString::to_string),
    )
}

impl Tx<'_> {
    fn find_agent(&self, id: &AgentId) -> Result<Option<Agent>> {
        let sql = "SELECT doc FROM agents WHERE scope = ? AND id = ?";
        self.record(Table::Agents, sql, (self.scope, id))
    }

    /// Loads an agent. One that the ledger has never seen is returned as a new record.
    pub fn agent(&self, id: &AgentId) -> Result<Agent> {
        let known = self.find_agent(id)?;
        Ok(known.unwrap_or_else(|| Agent::new(id.clone())))
    }

    pub fn save_agent(&self, agent: &Agent) -> Result<()> {
        let (key, columns) = ((self.scope, &agent.id), indexed_columns(agent));
        // SQLite rewrites an index whenever one of its columns is set, even to the same value.
        if self
            .find_agent(&agent.id)?
            .is_some_and(|stored| indexed_columns(&stored) == columns)
        {
            let sql = "UPDATE agents SET doc = ?3 WHERE scope = ?1 AND id = ?2 AND doc != ?3";
            return self.change_record(Table::Agents, key, agent.clone(), |tx, agent| {
                tx.execute(sql, (tx.scope, &agent.id, serde_json::to_string(agent)?))
            });
        }
        let sql = "INSERT INTO agents (scope, id, task, running_in, session, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT (scope, id) DO UPDATE SET task = ?3, running_in = ?4, session = ?5, doc = ?6";
        let ((task, running_in, session), doc) = (columns, serde_json::to_string(agent)?);
        self.execute(sql, (self.scope, &agent.id, task, running_in, session, doc))?;
        self.note_record(Table::Agents, key, Some(agent.clone()))
    }

    /// A thread's record, and its meter from another scope if it has gone on working there. A session can move between projects.
    pub fn thread(&self, id: &AgentId, session: &ThreadId) -> Result<(Agent, Option<Meter>)> {
        let sql = "SELECT scope, doc FROM agents WHERE id = ?2 AND session = ?3 AND scope != ?1
               UNION ALL SELECT scope, doc FROM agents WHERE scope = ?1 AND id = ?2";
        let (mut own, others) = self.split_by_scope(sql, (self.scope, id, session.to_string()))?;
        self.note_record(Table::Agents, (self.scope, id), own.last().cloned())?;
        let agent = own.pop().unwrap_or_else(|| Agent::new(id.clone()));
        let further = others
            .into_iter()
            .filter_map(|it| it.meter)
            .max_by_key(|meter| meter.cursor.place());
        let further = further.filter(|meter| Some(meter.cursor.place()) > agent.place());
        Ok((agent, further))
    }

    /// The session's threads in this scope, except those that have gone on working in another.
    pub fn session_threads(&self, session: &ThreadId) -> Result<Vec<Agent>> {
        let sql = "SELECT scope, doc FROM agents WHERE session = ? ORDER BY id";
        let (mut own, others) = self.split_by_scope(sql, [session.to_string()])?;
        own.retain(|agent| {
            !others
                .iter()
                .any(|it| it.id == agent.id && it.place() > agent.place())
        });
        Ok(own)
    }

    fn split_by_scope(&self, sql: &str, params: impl Params) -> Result<(Vec<Agent>, Vec<Agent>)> {
        let (mut own, mut others) = (vec![], vec![]);
        self.each_row(sql, params, |row| {
            let agents = if row.get::<i64>(0)? == self.scope {
                &mut own
            } else {
                &mut others
            };
            row.document(1).map(|agent| agents.push(agent))
        })?;
        Ok((own, others))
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
