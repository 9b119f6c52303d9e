//! Members and mail, which belong to no one scope.

use super::Tx;
use super::events::StoredEvent;
use super::locks::{BUS_SCOPE, Lock};
use crate::domain::{
    AgentId, BusName, Code, Event, Member, Message, MessageId, MessageKind, Result, Scope,
};

/// The names of the members whose death would leave something undone: workers, and whoever has claimed a task.
const BUSY: &str = "SELECT name FROM members WHERE at_work UNION ALL SELECT recipient FROM messages WHERE state = 'claimed' AND kind = 'task'";

/// Which of an inbox's messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Mail {
    All,
    Tasks,
    AllButTasks,
}

impl Mail {
    fn condition(self) -> &'static str {
        match self {
            Self::All => "true",
            Self::Tasks => "kind = 'task'",
            Self::AllButTasks => "kind != 'task'",
        }
    }
}

/// A viewer sees its own name and those of its workers. With a dot added, each of them starts with this prefix.
fn prefix_of(viewer: Option<&BusName>) -> String {
    viewer.map(|name| format!("{name}.")).unwrap_or_default()
}

impl Tx<'_> {
    pub fn member(&self, name: &BusName) -> Result<Option<Member>> {
        self.lock(Lock::Bus)?;
        self.document("SELECT doc FROM members WHERE name = ?", [name])
    }

    pub fn member_held_by(&self, holder: &AgentId) -> Result<Option<Member>> {
        self.lock(Lock::Bus)?;
        self.document("SELECT doc FROM members WHERE holder = ?", [holder])
    }

    pub fn members(&self) -> Result<Vec<Member>> {
        self.lock(Lock::Bus)?;
        self.documents("SELECT doc FROM members ORDER BY name", ())
    }

    pub fn busy_members(&self) -> Result<Vec<Member>> {
        self.lock(Lock::Bus)?;
        self.documents(
            &format!("SELECT doc FROM members WHERE name IN ({BUSY}) ORDER BY name"),
            (),
        )
    }

    pub fn has_busy_member_besides(&self, name: &BusName) -> Result<bool> {
        self.lock(Lock::Bus)?;
        self.value(
            &format!("SELECT EXISTS (SELECT 1 FROM ({BUSY}) busy WHERE name != ?)"),
            [name],
        )
    }

    pub fn save_member(&self, member: &Member) -> Result<()> {
        self.lock(Lock::Bus)?;
        self.execute(
            "INSERT INTO members (name, holder, at_work, doc) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (name) DO UPDATE SET holder = ?2, at_work = ?3, doc = ?4",
            (
                &member.name,
                &member.holder,
                member.is_at_work(),
                serde_json::to_string(member)?,
            ),
        )
    }

    pub fn next_message_id(&self) -> Result<MessageId> {
        self.lock(Lock::Bus)?;
        self.value("SELECT coalesce(max(id), 0) + 1 FROM messages", ())
    }

    pub fn message(&self, id: MessageId) -> Result<Message> {
        self.lock(Lock::Bus)?;
        self.document("SELECT doc FROM messages WHERE id = ?", [id])?
            .ok_or_else(|| {
                Code::NotFound.error(format!("There is no message {id}."), "Check the id.")
            })
    }

    pub fn save_message(&self, it: &Message) -> Result<()> {
        self.lock(Lock::Bus)?;
        self.execute(
            "INSERT INTO messages (id, sender, recipient, kind, state, sent_at, answer, doc) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (id) DO UPDATE SET state = ?5, answer = ?7, doc = ?8",
            (it.id, &it.from, &it.to, it.kind.to_string(), it.state.to_string(), it.sent_at, it.answer, serde_json::to_string(it)?),
        )
    }

    /// Oldest first.
    pub fn unread(&self, name: &BusName, mail: Mail) -> Result<Vec<MessageId>> {
        self.lock(Lock::Bus)?;
        let kind = mail.condition();
        let sql = format!(
            "SELECT id FROM messages WHERE recipient = ? AND state = 'unread' AND {kind} ORDER BY id"
        );
        self.rows(&sql, [name], |row| row.get(0))
    }

    pub fn claimed_tasks(&self, name: &BusName) -> Result<Vec<MessageId>> {
        self.lock(Lock::Bus)?;
        let sql = "SELECT id FROM messages WHERE recipient = ? AND state = 'claimed' AND kind = 'task' ORDER BY id";
        self.rows(sql, [name], |row| row.get(0))
    }

    /// Newest first.
    pub fn latest_messages(
        &self,
        viewer: Option<&BusName>,
        kind: Option<MessageKind>,
        limit: u32,
    ) -> Result<Vec<MessageId>> {
        self.lock(Lock::Bus)?;
        let sql = "SELECT id FROM messages WHERE kind = coalesce(?2, kind)
                   AND (?1 = '' OR substr(sender || '.', 1, length(?1)) = ?1 OR substr(recipient || '.', 1, length(?1)) = ?1)
                   ORDER BY id DESC LIMIT ?3";
        self.rows(
            sql,
            (prefix_of(viewer), kind.map(|kind| kind.to_string()), limit),
            |row| row.get(0),
        )
    }

    /// Wakes everyone who waits for this name's mail, once the transaction has been committed.
    pub fn signal_mail(&self, name: &BusName) -> Result<()> {
        self.prepare_to_write()?;
        self.backend.signal_mail(name)
    }

    pub fn append_to_bus(&self, event: &Event) -> Result<()> {
        self.within(&Scope(BUS_SCOPE.into()))?.append(event)
    }

    /// Newest first.
    pub fn bus_events(&self, viewer: Option<&BusName>, limit: u32) -> Result<Vec<StoredEvent>> {
        const BATCH: u32 = 500;
        let sql = "SELECT seq, at, mission, task, actor, kind, data FROM events
                   WHERE scope = (SELECT id FROM scopes WHERE name = ?) AND seq < ? ORDER BY seq DESC LIMIT ?";
        let prefix = prefix_of(viewer);
        let is_visible = |stored: &StoredEvent| {
            let mut names = ["agent", "to"]
                .into_iter()
                .filter_map(|key| stored.event.data[key].as_str());
            viewer.is_none() || names.any(|name| format!("{name}.").starts_with(&prefix))
        };
        let mut events = Vec::new();
        let mut before = i64::MAX;
        while events.len() < limit as usize {
            let batch = self.rows(sql, (BUS_SCOPE, before, BATCH), StoredEvent::read)?;
            let Some(oldest) = batch.last() else { break };
            before = oldest.seq;
            events.extend(batch.into_iter().filter(is_visible));
        }
        events.truncate(limit as usize);
        Ok(events)
    }
}
