use serde_json::Value;

use super::Tx;
use crate::domain::{AgentId, Digest, Result, Timestamp};

impl Tx<'_> {
    /// The request that the caller sent under this id, and the answer that it got.
    pub fn receipt(&self, caller: &AgentId, request_id: &str) -> Result<Option<(Digest, Value)>> {
        let sql =
            "SELECT request, reply FROM receipts WHERE scope = ? AND caller = ? AND request_id = ?";
        Ok(self
            .rows(sql, (self.scope, caller, request_id), |row| {
                Ok((row.get(0)?, row.document(1)?))
            })?
            .pop())
    }

    pub fn save_receipt(
        &self,
        caller: &AgentId,
        request_id: &str,
        request: Digest,
        reply: &Value,
        at: Timestamp,
    ) -> Result<()> {
        self.execute(
            "INSERT INTO receipts (scope, caller, request_id, request, reply, at) VALUES (?, ?, ?, ?, ?, ?)",
            (self.scope, caller, request_id, request, reply.to_string(), at),
        )
    }
}
