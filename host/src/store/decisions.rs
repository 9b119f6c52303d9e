use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tx;
use super::record_tables::Table;
use crate::domain::{
    AgentId, Decision, Digest, MissionId, PolicyVerdict, Result, TaskId, Timestamp,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DecisionRow {
    pub id: i64,
    pub at: String,
    /// The same, to the millisecond.
    #[serde(skip)]
    pub moment: Timestamp,
    pub mission_id: Option<MissionId>,
    pub task_id: Option<TaskId>,
    pub caller: AgentId,
    pub gate: String,
    pub policy: String,
    pub sha256: Digest,
    pub enforced: bool,
    pub verdict: PolicyVerdict,
    pub rule: Option<String>,
    pub message: Option<String>,
    /// For a decision to ask, what became of the request. It is forgotten with the request.
    pub outcome: Option<crate::domain::ApprovalState>,
    pub request: Value,
    pub facts: Value,
    pub settings: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    pub gate: String,
    pub policy: String,
    pub allowed: i64,
}

impl Tx<'_> {
    /// Oldest first: those that follow `after`, or else the newest.
    pub fn decisions(
        &self,
        policy: Option<&str>,
        with_allows: bool,
        after: Option<i64>,
        limit: u32,
    ) -> Result<Vec<DecisionRow>> {
        let sql = format!(
            "SELECT id, at, mission, task, caller, gate, policy, component, enforced, verdict, rule, message, request, facts, settings
             FROM decisions WHERE scope = ? AND id > ? AND policy = coalesce(?, policy) AND (? OR verdict != 'allow')
             ORDER BY id {} LIMIT ?",
            if after.is_some() { "ASC" } else { "DESC" }
        );
        let mut rows = self.page(
            &sql,
            (self.scope, after.unwrap_or(0), policy, with_allows, limit),
            |row| {
                Ok(DecisionRow {
                    id: row.get(0)?,
                    at: row.get::<Timestamp>(1)?.to_string(),
                    moment: row.get(1)?,
                    mission_id: row.get(2)?,
                    task_id: row.get(3)?,
                    caller: row.get(4)?,
                    gate: row.get(5)?,
                    policy: row.get(6)?,
                    sha256: row.get(7)?,
                    enforced: row.get(8)?,
                    verdict: row.get(9)?,
                    rule: row.get(10)?,
                    message: row.get(11)?,
                    outcome: None,
                    request: row.document(12)?,
                    facts: row.document(13)?,
                    settings: row.document(14)?,
                })
            },
        )?;
        rows.sort_by_key(|row| row.id);
        Ok(rows)
    }

    pub fn counted_decisions(&self) -> Result<Vec<Counted>> {
        let sql =
            "SELECT gate, policy, CAST(sum(allowed) AS BIGINT) FROM decision_counts WHERE scope = ?
                   GROUP BY gate, policy ORDER BY gate, policy";
        self.rows(sql, [self.scope], |row| {
            Ok(Counted {
                gate: row.get(0)?,
                policy: row.get(1)?,
                allowed: row.get(2)?,
            })
        })
    }

    pub fn record_decision(
        &self,
        decision: &Decision,
        caller: &AgentId,
        at: Timestamp,
    ) -> Result<()> {
        let Some([request, facts, settings]) = &decision.inputs else {
            return self.count_decision(decision);
        };
        self.execute(
            "INSERT INTO decisions (scope, at, mission, task, caller, gate, policy, component, enforced, verdict,
                                    rule, message, request, facts, settings)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.scope, at, decision.subject.mission, decision.subject.task, caller, decision.gate, &decision.policy, decision.component, decision.enforced, decision.verdict, &decision.rule, &decision.message, request.to_string(), facts.to_string(), settings.to_string()),
        )
    }

    fn count_decision(&self, decision: &Decision) -> Result<()> {
        self.add_to(
            Table::DecisionCounts,
            "INSERT INTO decision_counts (scope, gate, policy, component, allowed) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (scope, gate, policy, component) DO UPDATE SET allowed = decision_counts.allowed + ?5",
            (self.scope, decision.gate, &decision.policy, decision.component),
            [1],
        )
    }
}
