use super::Tx;
use super::locks::Lock;
use super::record_tables::Table;
use crate::domain::{Code, Mission, MissionId, Result, ThreadId, Timestamp};

impl Tx<'_> {
    pub fn next_mission_id(&self) -> Result<MissionId> {
        self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM missions WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn mission(&self, id: MissionId) -> Result<Mission> {
        self.record(
            Table::Missions,
            "SELECT doc FROM missions WHERE scope = ? AND id = ?",
            (self.scope, id),
        )?
        .ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no mission {id}."),
                "Check the id; `hcx status` lists them.",
            )
        })
    }

    pub fn save_mission(&self, mission: &Mission) -> Result<()> {
        self.execute(
            "INSERT INTO missions (scope, id, state, session, ended_at, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (scope, id) DO UPDATE SET state = ?3, session = ?4, ended_at = ?5, doc = ?6",
            (
                self.scope,
                mission.id,
                mission.state.to_string(),
                mission.session.as_ref().map(ThreadId::to_string), mission.account.ended_at,
                serde_json::to_string(mission)?,
            ),
        )
    }

    /// Saves a mission whose state and session have not changed.
    pub fn touch_mission(&self, mission: &Mission) -> Result<()> {
        let sql = "UPDATE missions SET doc = ? WHERE scope = ? AND id = ?";
        self.change_record(
            Table::Missions,
            (self.scope, mission.id),
            mission.clone(),
            |tx, mission| tx.execute(sql, (serde_json::to_string(mission)?, tx.scope, mission.id)),
        )
    }

    pub fn open_missions(&self) -> Result<Vec<Mission>> {
        self.documents(
            "SELECT doc FROM missions WHERE scope = ? AND state IN ('active', 'paused') ORDER BY id",
            [self.scope],
        )
    }

    /// Newest first.
    pub fn latest_missions(&self, limit: u32) -> Result<Vec<Mission>> {
        self.documents(
            "SELECT doc FROM missions WHERE scope = ? ORDER BY id DESC LIMIT ?",
            (self.scope, limit),
        )
    }

    pub fn missions_ended_since(&self, since: Timestamp) -> Result<Vec<Mission>> {
        let sql = "SELECT doc FROM missions WHERE scope = ? AND ended_at >= ? ORDER BY id";
        self.documents(sql, (self.scope, since))
    }

    /// The missions that a Codex session directs, in every scope, since a ceiling belongs to the
    /// session and not to a project.
    pub fn missions_of_session(&self, session: &ThreadId) -> Result<Vec<Mission>> {
        self.lock(Lock::Session(session.to_string()))?;
        self.documents(
            "SELECT doc FROM missions WHERE session = ? ORDER BY scope, id",
            [session.to_string()],
        )
    }
}
