//! The steps of a migration that SQL alone cannot take. They edit records as JSON, so that no field is dropped.

use serde_json::{Value, json};

use super::{Tx, damaged};
use crate::domain::{Agent, AgentId, Result, Scope, secrets};

impl Tx<'_> {
    /// Runs after the tables of a ledger of format `from` have been brought up to date, in the same transaction.
    pub(super) fn convert_records(&self, from: u32) -> Result<()> {
        if from == 1 {
            self.fill_subtrees()?;
        }
        if (1..3).contains(&from) {
            self.redact_handoffs()?;
            self.move_meters_to_agents()?;
            self.fill_sessions_of_agents()?;
        }
        self.save_records()
    }

    /// Format 1 stored handoffs and contracts with their secrets.
    fn redact_handoffs(&self) -> Result<()> {
        for (table, part) in [("handoffs", "/notes"), ("contracts", "")] {
            let select = format!("SELECT scope, id, doc FROM {table} ORDER BY scope, id");
            let rows: Vec<(i64, i64, Value)> = self.rows(&select, (), |row| {
                Ok((row.get(0)?, row.get(1)?, row.document(2)?))
            })?;
            for (scope, id, stored) in rows {
                let mut doc = stored.clone();
                doc.pointer_mut(part)
                    .into_iter()
                    .for_each(secrets::redact_texts);
                if doc != stored {
                    let update = format!("UPDATE {table} SET doc = ? WHERE scope = ? AND id = ?");
                    self.execute(&update, (doc.to_string(), scope, id))?;
                }
            }
        }
        Ok(())
    }

    /// Format 2 kept a second meter for each thread, for its session's limits. Where there are both, the agent's stays.
    fn move_meters_to_agents(&self) -> Result<()> {
        let threads: Vec<Value> = self.documents(
            "SELECT doc FROM limit_records WHERE kind = 'thread' ORDER BY key",
            (),
        )?;
        for thread in threads {
            let id: AgentId = serde_json::from_value(thread["id"].clone()).map_err(damaged)?;
            let tally = format!("session {}", thread["session"].as_str().unwrap_or_default());
            let tally: Option<Value> = self.document(
                "SELECT doc FROM limit_records WHERE kind = 'tally' AND key = ?",
                [tally],
            )?;
            let Some(scope) = tally.and_then(|tally| tally["scope"].as_str().map(String::from))
            else {
                continue;
            };
            let scope = self.within(&Scope(scope))?.scope;
            let stored = self.document(
                "SELECT doc FROM agents WHERE scope = ? AND id = ?",
                (scope, &id),
            )?;
            let mut agent = stored.unwrap_or_else(|| json!(Agent::new(id.clone())));
            for (place, field) in [
                ("/meter", "meter"),
                ("/seen/session", "session"),
                ("/seen/parent", "parent"),
                ("/seen/path", "path"),
            ] {
                if let Some(missing @ Value::Null) = agent.pointer_mut(place) {
                    *missing = thread[field].clone();
                }
            }
            let save = "INSERT INTO agents (scope, id, doc) VALUES (?1, ?2, ?3) ON CONFLICT (scope, id) DO UPDATE SET doc = ?3";
            self.execute(save, (scope, &id, agent.to_string()))?;
        }
        self.execute("DELETE FROM limit_records WHERE kind = 'thread'", ())
    }

    fn fill_sessions_of_agents(&self) -> Result<()> {
        let rows = self.rows("SELECT scope, doc FROM agents ORDER BY rowid", (), |row| {
            let agent: Agent = row.document(1)?;
            Ok((
                agent.session().map(ToString::to_string),
                row.get::<i64>(0)?,
                agent.id,
            ))
        })?;
        for (session, scope, id) in rows {
            self.execute(
                "UPDATE agents SET session = ? WHERE scope = ? AND id = ?",
                (session, scope, &id),
            )?;
        }
        Ok(())
    }
}
