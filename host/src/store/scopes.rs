//! What is known of the scopes themselves.

use super::Tx;
use crate::domain::{Result, Scope};

impl Tx<'_> {
    /// The scopes of projects, without hcx's internal ones.
    pub fn scopes(&self) -> Result<Vec<Scope>> {
        self.rows(
            "SELECT name FROM scopes WHERE substr(name, 1, 4) != 'hcx:' ORDER BY name",
            (),
            |row| row.get(0).map(Scope),
        )
    }

    /// The scopes in which something has been done. Managing a server from a folder leaves a scope with none of these.
    pub fn projects(&self) -> Result<Vec<Scope>> {
        let has_rows = [
            "missions",
            "memories",
            "handoffs",
            "contracts",
            "decisions",
            "artifacts",
        ]
        .map(|table| format!("EXISTS (SELECT 1 FROM {table} WHERE scope = scopes.id)"))
        .join(" OR ");
        let sql = format!(
            "SELECT name FROM scopes WHERE substr(name, 1, 4) != 'hcx:' AND ({has_rows}) ORDER BY name"
        );
        self.rows(&sql, (), |row| row.get(0).map(Scope))
    }

    /// How many missions, and how many tasks, are in each state, over all scopes.
    pub fn census(&self) -> Result<[Vec<(String, i64)>; 2]> {
        let count = |sql| self.rows(sql, (), |row| Ok((row.get(0)?, row.get(1)?)));
        Ok([
            count("SELECT state, count(*) FROM missions GROUP BY state")?,
            count("SELECT state, CAST(sum(tasks) AS BIGINT) FROM task_counts GROUP BY state")?,
        ])
    }

    /// Stores how far the wall clock is ahead of the time since boot. Returns whether the previous
    /// value was from the same boot, since only then can the two be compared.
    pub fn set_clock_lead(&self, boot: &str, lead: i64) -> Result<bool> {
        let is_same_boot = self.value(
            "SELECT boot = ? FROM scopes WHERE id = ?",
            (boot, self.scope),
        )?;
        self.execute(
            "UPDATE scopes SET boot = ?, clock_lead = ? WHERE id = ?",
            (boot, lead, self.scope),
        )?;
        Ok(is_same_boot)
    }
}
