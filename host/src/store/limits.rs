//! The records of limits that span projects: halted threads, and what sessions and days have used.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tx;
use super::locks::Lock;
use super::record_tables::Table;
use crate::domain::{AgentId, Hold, Period, Quota, Result, Tally, Timestamp, TokenName};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Hold,
    Release,
    Tally,
    Quota,
}

/// The lock on a record. A quota's key is a token's name, and on a team's server any other key ends with `@` and one.
fn lock_on(kind: Kind, key: &str) -> Lock {
    let token = match kind {
        Kind::Quota => key,
        _ => key.split_once('@').map_or("", |(_, token)| token),
    };
    Lock::Limits(token.into())
}

impl Tx<'_> {
    fn limit_record<T: Clone + DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: Kind,
        key: &str,
    ) -> Result<Option<T>> {
        // Every hook reads the release, and it is only ever replaced whole.
        if !matches!(kind, Kind::Release) {
            self.lock(lock_on(kind, key))?;
        }
        self.record(
            Table::LimitRecords,
            "SELECT doc FROM limit_records WHERE kind = ? AND key = ?",
            (kind.to_string(), key),
        )
    }

    /// Newest first. This takes no lock, so a record must be loaded again before it is changed.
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
        record: &(impl Clone + Serialize + Send + Sync + 'static),
    ) -> Result<()> {
        self.lock(lock_on(kind, key))?;
        let sql = "INSERT INTO limit_records (kind, key, updated, doc) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (kind, key) DO UPDATE SET updated = ?3, doc = ?4";
        let own_key = key.to_owned();
        self.change_record(
            Table::LimitRecords,
            (kind.to_string(), key),
            record.clone(),
            move |tx, record| {
                tx.execute(
                    sql,
                    (
                        kind.to_string(),
                        &own_key,
                        updated,
                        serde_json::to_string(record)?,
                    ),
                )
            },
        )
    }

    /// A session or a day that has used nothing yet is returned as a new record.
    pub fn tally(&self, period: Period, id: String) -> Result<Tally> {
        let stored = self.limit_record(Kind::Tally, &format!("{period} {id}"))?;
        let mut tally = stored.unwrap_or_else(|| Tally::new(period, id));
        // The surcharge is not stored, so a record that is still in memory must not bring an earlier one.
        tally.surcharge = 0;
        Ok(tally)
    }

    /// Newest first.
    pub fn tallies_since(&self, since: Timestamp) -> Result<Vec<Tally>> {
        self.limit_records_since(Kind::Tally, since)
    }

    /// The days, weeks or months from the one with this name on, for every token, in order.
    pub fn tallies_from(&self, period: Period, first: &str) -> Result<Vec<Tally>> {
        let sql = "SELECT doc FROM limit_records WHERE kind = 'tally' AND key >= ? AND key < ? ORDER BY key";
        self.documents(sql, (format!("{period} {first}"), format!("{period} a")))
    }

    pub fn save_tally(&self, tally: &Tally) -> Result<()> {
        self.save_limit_record(
            Kind::Tally,
            &format!("{} {}", tally.period, tally.id),
            tally.updated_at,
            tally,
        )
    }

    /// On a team's server, each token has a subscription of its own.
    pub fn quota(&self, token: Option<&TokenName>) -> Result<Quota> {
        Ok(self
            .limit_record(
                Kind::Quota,
                &token.map(ToString::to_string).unwrap_or_default(),
            )?
            .unwrap_or_default())
    }

    pub fn save_quota(
        &self,
        token: Option<&TokenName>,
        quota: &Quota,
        now: Timestamp,
    ) -> Result<()> {
        self.save_limit_record(
            Kind::Quota,
            &token.map(ToString::to_string).unwrap_or_default(),
            now,
            quota,
        )
    }

    /// Deletes the old records, and with a session's go those of its threads that had no part in a mission.
    pub fn drop_limit_records(&self, before: Timestamp) -> Result<()> {
        let threads = "DELETE FROM agents WHERE task IS NULL AND running_in IS NULL
        AND session IN (SELECT substr(key, 9) FROM limit_records WHERE kind = 'tally' AND key LIKE 'session %' AND updated < ?)
        AND NOT EXISTS (SELECT 1 FROM missions WHERE missions.session = agents.session)";
        self.execute(threads, [before])?;
        self.execute("DELETE FROM limit_records WHERE updated < ?", [before])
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
        self.lock(lock_on(Kind::Hold, &thread.to_string()))?;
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
