//! The requests that policies have left to a person.

use super::Tx;
use crate::domain::{Approval, ApprovalId, Result, Timestamp};

impl Tx<'_> {
    pub fn approval(&self, id: ApprovalId) -> Result<Option<Approval>> {
        self.document(
            "SELECT doc FROM approvals WHERE scope = ? AND id = ?",
            (self.scope, id),
        )
    }

    pub fn approvals_of(&self, holder: &str, now: Timestamp) -> Result<Vec<Approval>> {
        let sql = "SELECT doc FROM approvals WHERE scope = ? AND state != 'used' AND holder = ? AND updated >= ? ORDER BY updated DESC";
        self.documents(sql, (self.scope, holder, Approval::oldest_kept(now)))
    }

    /// Oldest first.
    pub fn pending_approvals(&self, now: Timestamp) -> Result<Vec<Approval>> {
        let sql = "SELECT doc FROM approvals WHERE scope = ? AND state = 'pending' AND updated >= ? ORDER BY updated";
        self.documents(sql, (self.scope, Approval::oldest_kept(now)))
    }

    pub fn save_approval(&self, approval: &Approval) -> Result<()> {
        self.execute(
            "INSERT INTO approvals (scope, id, holder, state, updated, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (scope, id) DO UPDATE SET state = ?4, updated = ?5, doc = ?6",
            (self.scope, approval.id, &approval.holder, approval.state.to_string(), approval.updated_at, serde_json::to_string(approval)?),
        )
    }

    /// In every scope. The audit log keeps what was asked and who answered.
    pub fn drop_approvals(&self, before: Timestamp) -> Result<()> {
        self.execute("DELETE FROM approvals WHERE updated < ?", [before])
    }
}
