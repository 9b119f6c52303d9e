//! The audit log: one hash chain per scope.

use serde::Serialize;
use serde_json::json;

use super::Tx;
use super::sql::Row;
use crate::domain::{
    AgentId, Code, Digest, Event, EventKind, MissionId, Result, Scope, Subject, TaskId, Timestamp,
};

#[derive(Clone, Debug)]
pub struct StoredEvent {
    pub seq: i64,
    pub event: Event,
}

impl StoredEvent {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let subject = Subject {
            mission: row.get(2)?,
            task: row.get(3)?,
        };
        let event = Event {
            at: row.get(1)?,
            subject,
            actor: row.get(4)?,
            kind: row.get(5)?,
            data: row.document(6)?,
        };
        Ok(Self {
            seq: row.get(0)?,
            event,
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EventFilter {
    pub mission: Option<MissionId>,
    pub task: Option<TaskId>,
    /// The events that follow this one. Without it, the newest.
    pub after: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct ChainHead {
    pub scope: String,
    pub events: i64,
    pub head: String,
}

/// A row exactly as it is stored, which is what the hash covers.
#[derive(Serialize)]
struct Link(
    i64,
    i64,
    Option<i64>,
    Option<i64>,
    Option<String>,
    String,
    String,
);

impl Link {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self(
            row.get(0)?,
            row.get(1)?,
            row.get(2)?,
            row.get(3)?,
            row.get(4)?,
            row.get(5)?,
            row.get(6)?,
        ))
    }
}

impl ChainHead {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            scope: row.get(0)?,
            events: row.get(1)?,
            head: row.get(2)?,
        })
    }

    fn extend(&mut self, link: &Link) {
        self.head = Digest::of(json!([self.scope, self.head, link]).to_string()).to_string();
        self.events += 1;
    }
}

impl Tx<'_> {
    pub fn append(&self, event: &Event) -> Result<()> {
        for mut chain in self.rows(
            "SELECT name, head_seq, head_hash FROM scopes WHERE id = ?",
            [self.scope],
            ChainHead::read,
        )? {
            let link = Link(
                chain.events + 1,
                event.at.0,
                event.subject.mission.map(|id| id.0.into()),
                event.subject.task.map(|id| id.0.into()),
                event.actor.as_ref().map(ToString::to_string),
                event.kind.to_string(),
                event.data.to_string(),
            );
            chain.extend(&link);
            self.execute(
                "INSERT INTO events (scope, seq, at, mission, task, actor, kind, data, hash)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    self.scope,
                    link.0,
                    link.1,
                    link.2,
                    link.3,
                    link.4,
                    link.5,
                    link.6,
                    &chain.head,
                ),
            )?;
            let sql = "UPDATE scopes SET head_seq = ?, head_hash = ? WHERE id = ?";
            self.execute(sql, (chain.events, &chain.head, self.scope))?;
        }
        Ok(())
    }

    /// The number of this scope's last event.
    pub fn latest_event(&self) -> Result<i64> {
        self.value(
            "SELECT coalesce(max(head_seq), 0) FROM scopes WHERE id = ?",
            [self.scope],
        )
    }

    /// The kind of each event that `actor` has caused since the one numbered `after`, oldest first.
    pub fn event_kinds_by(&self, actor: &AgentId, after: i64) -> Result<Vec<EventKind>> {
        let sql = "SELECT kind FROM events WHERE scope = ? AND seq > ? AND actor = ? ORDER BY seq";
        self.rows(sql, (self.scope, after, actor), |row| row.get(0))
    }

    /// When each event of this kind happened, and its data, oldest first. This reads the scope's whole log.
    pub fn events_of_kind(&self, kind: EventKind) -> Result<Vec<(Timestamp, serde_json::Value)>> {
        let sql = "SELECT at, data FROM events WHERE scope = ? AND kind = ? ORDER BY seq";
        self.rows(sql, (self.scope, kind), |row| {
            Ok((row.get(0)?, row.document(1)?))
        })
    }

    /// Where each scope's chain ends, as recorded.
    pub fn chain_heads(&self) -> Result<Vec<ChainHead>> {
        self.rows(
            "SELECT name, head_seq, head_hash FROM scopes ORDER BY name",
            (),
            ChainHead::read,
        )
    }

    /// Recomputes the event chain of every scope, or of `only` one. Each of `heads` must lie on a chain.
    pub fn verify_chains(&self, only: Option<&Scope>, heads: &[Digest]) -> Result<Vec<ChainHead>> {
        verify(self, only, heads.iter().map(Digest::to_string).collect())
    }

    /// Oldest first.
    pub fn events(&self, filter: EventFilter, limit: u32) -> Result<Vec<StoredEvent>> {
        let mission = if filter.mission.is_some() {
            "mission = ?2"
        } else {
            "true"
        };
        let order = if filter.after.is_some() {
            "ASC"
        } else {
            "DESC"
        };
        let sql = format!(
            "SELECT seq, at, mission, task, actor, kind, data FROM events
             WHERE scope = ?1 AND {mission} AND (task = ?3 OR ?3 IS NULL) AND seq > ?4 ORDER BY seq {order} LIMIT ?5"
        );
        let params = (
            self.scope,
            filter.mission,
            filter.task,
            filter.after.unwrap_or(0),
            limit,
        );
        let mut events = self.page(&sql, params, StoredEvent::read)?;
        events.sort_by_key(|stored| stored.seq);
        Ok(events)
    }
}

fn broken<T>(problem: String) -> Result<T> {
    let hint = "The ledger was edited outside hcx. Do not rely on its history from there on.";
    Code::StorageError.refuse(format!("The audit log is broken: {problem}."), hint)
}

fn verify(tx: &Tx, only: Option<&Scope>, mut unseen: Vec<String>) -> Result<Vec<ChainHead>> {
    let sql = "SELECT count(*) FROM events WHERE scope NOT IN (SELECT id FROM scopes)";
    if tx.value::<i64>(sql, ())? > 0 {
        return broken("some events belong to no scope".into());
    }
    let sql = "SELECT name, head_seq, head_hash, id FROM scopes WHERE name = coalesce(?, name) ORDER BY name";
    let scopes = tx.rows(sql, [only.map(|scope| &scope.0)], |row| {
        Ok((row.get::<i64>(3)?, ChainHead::read(row)?))
    })?;
    let mut heads = Vec::new();
    for (id, recorded) in scopes {
        let mut chain = ChainHead {
            scope: recorded.scope.clone(),
            events: 0,
            head: String::new(),
        };
        let sql = "SELECT seq, at, mission, task, actor, kind, data, hash FROM events WHERE scope = ? ORDER BY seq";
        tx.each_row(sql, [id], |row| {
            let link = Link::read(row)?;
            chain.extend(&link);
            unseen.retain(|head| *head != chain.head);
            if link.0 != chain.events || chain.head != row.get::<String>(7)? {
                let fate = if link.0 > chain.events {
                    "is missing"
                } else {
                    "was changed"
                };
                return broken(format!("event {} of {} {fate}", chain.events, chain.scope));
            }
            Ok(())
        })?;
        if chain != recorded {
            return broken(format!(
                "{} ends at event {}, not as recorded at {}",
                chain.scope, chain.events, recorded.events
            ));
        }
        heads.push(chain);
    }
    match unseen.first() {
        Some(head) => broken(format!(
            "no chain holds {head}, so events were cut off or rewritten"
        )),
        None => Ok(heads),
    }
}
