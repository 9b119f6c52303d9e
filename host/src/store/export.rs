//! Every record as JSON, for other programs.

use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use super::Tx;
use super::tx::damaged;
use crate::domain::Result;

/// Each kind of record, its table, and its columns. A `doc` is spread over the record.
const SCOPED: [(&str, &str, &str); 14] = [
    ("mission", "missions", "doc"),
    ("task", "tasks", "doc"),
    ("agent", "agents", "doc"),
    ("charge", "spending", "'m' || mission AS mission, doc"),
    ("artifact", "artifacts", "sha256, size, media_type"),
    (
        "event",
        "events",
        "seq, at, 'm' || mission AS mission, 't' || task AS task, actor, kind, data, hash",
    ),
    (
        "decision",
        "decisions",
        "at, 'm' || mission AS mission, 't' || task AS task, caller, gate, policy, component, enforced, verdict, rule, \
         message, request, facts, settings",
    ),
    ("memory", "memory_revisions", "doc"),
    ("source", "sources", "at, thread, turn, text"),
    ("handoff", "handoffs", "doc"),
    ("contract", "contracts", "doc"),
    ("approval", "approvals", "doc"),
    ("worktree", "worktrees", "doc"),
    ("changes", "task_changes", "'t' || task AS task, doc"),
];
const HOLD_JSON: [&str; 5] = ["doc", "data", "request", "facts", "settings"];

impl Tx<'_> {
    /// This scope's records, or with `everything` those of all scopes and of the bus.
    pub fn export(
        &self,
        everything: bool,
        mut emit: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let condition = if everything {
            "true".into()
        } else {
            format!("t.scope = {}", self.scope)
        };
        let scoped = SCOPED.map(|(kind, table, columns)| {
            let scope = "(SELECT name FROM scopes WHERE scopes.id = t.scope)";
            format!("SELECT '{kind}' AS type, {scope} AS scope, {columns} FROM {table} t WHERE {condition}")
        });
        let bus = ["member", "message"]
            .map(|kind| format!("SELECT '{kind}' AS type, doc FROM {kind}s WHERE {everything}"));
        for sql in scoped.iter().chain(&bus) {
            let mut statement = self.connection.prepare(sql)?;
            let names: Vec<String> = statement.column_names().map(String::from).collect();
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let mut record = Map::new();
                for (index, name) in names.iter().enumerate() {
                    let value = match row.get_ref(index)? {
                        ValueRef::Text(text) if HOLD_JSON.contains(&name.as_str()) => {
                            serde_json::from_slice(text).map_err(damaged)?
                        }
                        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                        ValueRef::Integer(number) => number.into(),
                        _ => Value::Null,
                    };
                    match value {
                        Value::Object(fields) if name == "doc" => record.extend(fields),
                        value => _ = record.insert(name.clone(), value),
                    }
                }
                emit(record.into())?;
            }
        }
        Ok(())
    }
}
