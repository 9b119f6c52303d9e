use rusqlite::params;

use super::Tx;
use crate::domain::{AgentId, Decision, Result, Timestamp};

impl Tx<'_> {
    pub fn record_decision(&self, decision: &Decision, caller: &AgentId, at: Timestamp) -> Result<()> {
        self.execute(
            "INSERT INTO decisions (scope, at, mission, task, caller, gate, policy, component, enforced, verdict,
                                    rule, message, request, facts, settings)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                self.scope,
                at,
                decision.subject.mission,
                decision.subject.task,
                caller,
                decision.gate,
                decision.policy,
                decision.component,
                decision.enforced,
                decision.verdict,
                decision.rule,
                decision.message,
                decision.request.to_string(),
                decision.facts.to_string(),
                decision.settings.to_string(),
            ],
        )
    }

    pub fn count_decision(&self, decision: &Decision) -> Result<()> {
        self.execute(
            "INSERT INTO decision_counts (scope, gate, policy, component, allowed) VALUES (?, ?, ?, ?, 1)
             ON CONFLICT DO UPDATE SET allowed = allowed + 1",
            (self.scope, decision.gate, &decision.policy, decision.component),
        )
    }
}
