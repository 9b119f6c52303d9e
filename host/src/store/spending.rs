//! What each agent has spent, and when.

use super::Tx;
use super::record_tables::Table;
use super::subtrees::task_or_zero;
use crate::domain::{AgentId, Charge, MissionId, Result, TaskId, Timestamp};

/// Spending over time is kept in buckets of this length.
const BUCKET_MS: i64 = 10_000;

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct SpendingBucket {
    pub at: Timestamp,
    pub role: String,
    pub model: String,
    pub tokens: i64,
    pub cost_micro_usd: i64,
}

impl Tx<'_> {
    pub fn charge(
        &self,
        mission: MissionId,
        task: Option<TaskId>,
        agent: &AgentId,
        model: &str,
    ) -> Result<Option<Charge>> {
        let sql = "SELECT doc FROM spending
                   WHERE scope = ? AND mission = ? AND task = ? AND agent = ? AND model = ?";
        self.record(
            Table::Spending,
            sql,
            (self.scope, mission, task_or_zero(task), agent, model),
        )
    }

    pub fn charges(&self, mission: MissionId) -> Result<Vec<Charge>> {
        self.documents(
            "SELECT doc FROM spending WHERE scope = ? AND mission = ? ORDER BY task, agent, model",
            (self.scope, mission),
        )
    }

    pub fn save_charge(&self, mission: MissionId, charge: &Charge, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO spending (scope, mission, task, agent, model, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT (scope, mission, task, agent, model) DO UPDATE SET doc = ?6";
        let task = task_or_zero(charge.task);
        self.change_record(
            Table::Spending,
            (self.scope, mission, task, &charge.agent, &charge.model),
            charge.clone(),
            move |tx, charge| {
                tx.execute(
                    sql,
                    (
                        tx.scope,
                        mission,
                        task,
                        &charge.agent,
                        &charge.model,
                        serde_json::to_string(charge)?,
                    ),
                )
            },
        )?;
        let [before, after] =
            [charge.before, charge.spent].map(|it| [it.tokens.counted(), it.cost()]);
        if before == after {
            return Ok(());
        }
        // Each step is capped, so that no sum can overflow whatever a transcript says.
        let [tokens, cost] =
            [0, 1].map(|index| after[index].saturating_sub(before[index]).min(1 << 50) as i64);
        self.add_to(
            Table::SpendingHistory,
            "INSERT INTO spending_history (scope, mission, at, role, model, tokens, cost_micro_usd)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (scope, mission, at, role, model)
             DO UPDATE SET tokens = spending_history.tokens + ?6, cost_micro_usd = spending_history.cost_micro_usd + ?7",
            (
                self.scope,
                mission,
                now.0 - now.0 % BUCKET_MS,
                &charge.role,
                &charge.model,
            ),
            [tokens, cost],
        )
    }

    /// Oldest first.
    pub fn spending_history(&self, mission: MissionId) -> Result<Vec<SpendingBucket>> {
        let sql = "SELECT at, role, model, tokens, cost_micro_usd FROM spending_history WHERE scope = ? AND mission = ? ORDER BY at, role, model";
        self.rows(sql, (self.scope, mission), |row| {
            Ok(SpendingBucket {
                at: row.get(0)?,
                role: row.get(1)?,
                model: row.get(2)?,
                tokens: row.get(3)?,
                cost_micro_usd: row.get(4)?,
            })
        })
    }
}
