//! Sessions and their turns.

use super::Tx;
use crate::domain::{Code, Result, Session, SessionId, ThreadId, Turn, TurnKey};

impl Tx<'_> {
    pub fn next_session_id(&self) -> Result<SessionId> {
        self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM sessions WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn session(&self, id: SessionId) -> Result<Session> {
        let found = self.document(
            "SELECT doc FROM sessions WHERE scope = ? AND id = ?",
            (self.scope, id),
        )?;
        found.ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no session {id}."),
                "`hcx sessions` lists them.",
            )
        })
    }

    pub fn session_of(&self, root: &ThreadId) -> Result<Option<Session>> {
        self.document(
            "SELECT doc FROM sessions WHERE scope = ? AND thread = ?",
            (self.scope, root.to_string()),
        )
    }

    /// The latest first. With `token`, only those of that token.
    pub fn latest_sessions(&self, token: Option<String>, limit: u32) -> Result<Vec<Session>> {
        let ending = token.map(|token| format!("@{token}")).unwrap_or_default();
        let sql = "SELECT doc FROM sessions WHERE scope = ?1 AND substr(thread, length(thread) + 1 - length(?2)) = ?2
                   ORDER BY updated DESC, id DESC LIMIT ?3";
        self.documents(sql, (self.scope, ending, limit))
    }

    pub fn waiting_sessions(&self) -> Result<Vec<Session>> {
        self.documents(
            "SELECT doc FROM sessions WHERE scope = ? AND waiting = 1 ORDER BY id",
            [self.scope],
        )
    }

    pub fn save_session(&self, session: &Session) -> Result<()> {
        self.execute(
            "INSERT INTO sessions (scope, id, thread, updated, waiting, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (scope, id) DO UPDATE SET updated = ?4, waiting = ?5, doc = ?6",
            (self.scope, session.id, session.thread.to_string(), session.updated_at, session.is_waiting, serde_json::to_string(session)?),
        )
    }

    pub fn turn(&self, session: SessionId, key: TurnKey) -> Result<Option<Turn>> {
        self.document(
            "SELECT doc FROM turns WHERE scope = ? AND session = ? AND key = ?",
            (self.scope, session, key),
        )
    }

    /// Oldest first.
    pub fn turns(&self, session: SessionId, limit: u32) -> Result<Vec<Turn>> {
        self.documents(
            "SELECT doc FROM turns WHERE scope = ? AND session = ? ORDER BY key LIMIT ?",
            (self.scope, session, limit),
        )
    }

    pub fn save_turn(&self, session: SessionId, turn: &Turn) -> Result<()> {
        self.execute(
            "INSERT INTO turns (scope, session, key, doc) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (scope, session, key) DO UPDATE SET doc = ?4",
            (self.scope, session, turn.key, serde_json::to_string(turn)?),
        )
    }
}
