//! The records of limits that span projects: halted threads, and what sessions and days have used.

use super::Tx;
use crate::domain::{AgentId, Hold, Result, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Hold,
    Release,
}

impl Tx<'_> {
    fn limit_record<T: DeserializeOwned>(&self, kind: Kind, key: &str) -> Result<Option<T>> {
        self.document(
            "SELECT doc FROM limit_records WHERE kind = ? AND key = ?",
            (kind.to_string(), key),
        )
    }

    /// Newest first.
    fn limit_records_since<T: DeserializeOwned>(
        &self,
        kind: Kind,
        since: Timestamp,
    ) -> Result<Vec<T>> {
        let sql =
            "SELECT doc FROM limit_records WHERE kind = ? AND updated >= ? ORDER BY updated DESC";
        self.documents(sql, (kind.to_string(), since))
    }

    fn save_limit_record(
        &self,
        kind: Kind,
        key: &str,
        updated: Timestamp,
        record: &impl Serialize,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO limit_records (kind, key, session, updated, doc)
             VALUES (?1, ?2, ?4 ->> 'session', ?3, ?4)",
            (
                kind.to_string(),
                key,
                updated,
                serde_json::to_string(record)?,
            ),
        )
    }

    pub fn hold(&self, thread: &AgentId) -> Result<Option<Hold>> {
        self.limit_record(Kind::Hold, &thread.to_string())
    }

    pub fn holds_since(&self, since: Timestamp) -> Result<Vec<Hold>> {
        self.limit_records_since(Kind::Hold, since)
    }

    pub fn save_hold(&self, hold: &Hold) -> Result<()> {
        self.save_limit_record(Kind::Hold, &hold.thread.to_string(), hold.seen_at, hold)
    }

    pub fn drop_hold(&self, thread: &AgentId) -> Result<()> {
        self.execute(
            "DELETE FROM limit_records WHERE kind = ? AND key = ?",
            (Kind::Hold.to_string(), thread),
        )
    }

    /// The time until which `hcx release` has asked that no thread be halted.
    pub fn released_until(&self) -> Result<Option<Timestamp>> {
        self.limit_record(Kind::Release, "")
    }

    pub fn set_released_until(&self, until: Timestamp) -> Result<()> {
        self.save_limit_record(Kind::Release, "", until, &until)
    }
}
