//! Handoffs and work contracts.

use super::Tx;

use crate::domain::{Code, Contract, ContractId, Handoff, HandoffId, Result, Scope};

impl Tx<'_> {
    pub fn next_handoff_id(&self) -> Result<HandoffId> {
        self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM handoffs WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn next_handoff_revision(&self) -> Result<u32> {
        self.value(
            "SELECT coalesce(max(revision), 0) + 1 FROM handoffs WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn find_handoff(&self, id: HandoffId) -> Result<Option<Handoff>> {
        self.document(
            "SELECT doc FROM handoffs WHERE scope = ? AND id = ? AND forgotten = 0",
            (self.scope, id),
        )
    }

    pub fn handoff(&self, id: HandoffId) -> Result<Handoff> {
        self.find_handoff(id)?.ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no handoff {id}."),
                "Prepare one with handoff_current_work.",
            )
        })
    }

    pub fn handoff_from(&self, source_id: &str) -> Result<Option<Handoff>> {
        self.document(
            "SELECT doc FROM handoffs WHERE scope = ? AND source_id = ? AND forgotten = 0",
            (self.scope, source_id),
        )
    }

    /// The committed ones up to this revision, newest first.
    pub fn handoffs(&self, up_to: Option<u32>, limit: u32) -> Result<Vec<Handoff>> {
        let sql = "SELECT doc FROM handoffs WHERE scope = ? AND revision <= ? AND forgotten = 0 ORDER BY revision DESC LIMIT ?";
        self.documents(sql, (self.scope, up_to.unwrap_or(u32::MAX), limit))
    }

    /// Those that were prepared and never committed, newest first.
    pub fn draft_handoffs(&self, limit: u32) -> Result<Vec<Handoff>> {
        let sql = "SELECT doc FROM handoffs WHERE scope = ? AND revision IS NULL AND forgotten = 0 ORDER BY id DESC LIMIT ?";
        self.documents(sql, (self.scope, limit))
    }

    /// Erases all but a handoff's id and revision. The text stays in free pages until `Ledger::scrub`.
    pub fn erase_handoff(&self, id: HandoffId) -> Result<()> {
        // The column is unique, and the caller's own name for the handoff must go too.
        let placeholder = format!("hcx:forgotten:{id}");
        let tombstone = serde_json::json!({ "id": id, "forgotten": true }).to_string();
        let sql = "UPDATE handoffs SET forgotten = 1, source_id = ?3, doc = ?4 WHERE scope = ?1 AND id = ?2";
        self.execute(sql, (self.scope, id, placeholder, tombstone))
    }

    /// The last committed handoff of every scope that has one.
    pub fn workstreams(&self) -> Result<Vec<(Scope, Handoff)>> {
        let sql = "SELECT name, doc FROM scopes s CROSS JOIN handoffs h WHERE h.scope = s.id AND revision = (SELECT max(revision) FROM handoffs WHERE scope = s.id AND forgotten = 0)";
        self.rows(sql, (), |row| Ok((Scope(row.get(0)?), row.document(1)?)))
    }

    pub fn save_handoff(&self, it: &Handoff) -> Result<()> {
        self.execute(
            "INSERT INTO handoffs (scope, id, source_id, revision, doc) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (scope, id) DO UPDATE SET revision = ?4, doc = ?5",
            (
                self.scope,
                it.id,
                &it.source_id,
                it.revision,
                serde_json::to_string(it)?,
            ),
        )
    }

    pub fn contract(&self, id: ContractId) -> Result<Contract> {
        self.document(
            "SELECT doc FROM contracts WHERE scope = ? AND id = ?",
            (self.scope, id),
        )?
        .ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no contract {id}."),
                "Check the id.",
            )
        })
    }

    /// Newest first.
    pub fn contracts(&self, limit: u32) -> Result<Vec<Contract>> {
        self.documents(
            "SELECT doc FROM contracts WHERE scope = ? ORDER BY id DESC LIMIT ?",
            (self.scope, limit),
        )
    }

    pub fn save_contract(&self, it: &Contract) -> Result<()> {
        let sql = "INSERT INTO contracts (scope, id, doc) VALUES (?1, ?2, ?3) ON CONFLICT (scope, id) DO UPDATE SET doc = ?3";
        self.execute(
            sql,
            (self.scope, it.contract_id, serde_json::to_string(it)?),
        )
    }
}
