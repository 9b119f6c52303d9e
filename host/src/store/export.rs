//! Every record as JSON, for other programs.

use serde_json::{Map, Value as Json};

use super::Tx;
use super::sql::{Row, Value};
use crate::domain::Result;

/// Each kind of record, with its table, its columns and its order within a scope. A `doc` is spread over the record.
const SCOPED: [(&str, &str, &str, &str); 16] = [
    ("mission", "missions", "doc", "id"),
    ("task", "tasks", "doc", "id"),
    ("agent", "agents", "doc", "rowid"),
    (
        "charge",
        "spending",
        "mission, doc",
        "mission, task, agent, model",
    ),
    (
        "artifact",
        "artifacts",
        "sha256, size, media_type",
        "sha256",
    ),
    (
        "event",
        "events",
        "seq, at, mission, task, actor, kind, data, hash",
        "seq",
    ),
    (
        "decision",
        "decisions",
        "at, mission, task, caller, gate, policy, component, enforced, verdict, rule, message, request, facts, settings",
        "id",
    ),
    ("memory", "memory_revisions", "doc", "id, revision"),
    ("source", "sources", "at, thread, turn, text", "id"),
    ("handoff", "handoffs", "doc", "id"),
    ("contract", "contracts", "doc", "id"),
    ("approval", "approvals", "doc", "id"),
    ("session", "sessions", "doc", "id"),
    ("turn", "turns", "session, doc", "session, key"),
    ("worktree", "worktrees", "doc", "rowid"),
    ("changes", "task_changes", "task, doc", "task"),
];
const ON_THE_BUS: [(&str, &str); 2] = [
    ("member", "SELECT doc FROM members ORDER BY name"),
    ("message", "SELECT doc FROM messages ORDER BY id"),
];
const HOLD_JSON: [&str; 5] = ["doc", "data", "request", "facts", "settings"];

impl Tx<'_> {
    /// This scope's records, or with `everything` those of all scopes and of the bus.
    pub fn export(&self, everything: bool, mut emit: impl FnMut(Json) -> Result<()>) -> Result<()> {
        let condition = if everything { "true" } else { "t.scope = ?" };
        for (kind, table, columns, order) in SCOPED {
            let sql = format!(
                "SELECT (SELECT name FROM scopes WHERE scopes.id = t.scope), {columns} FROM {table} t WHERE {condition} ORDER BY t.scope, {order}"
            );
            let names = format!("scope, {columns}");
            self.each_row(&sql, [self.scope], |row| emit(record(kind, &names, row)?))?;
        }
        if everything {
            for (kind, sql) in ON_THE_BUS {
                self.each_row(sql, (), |row| emit(record(kind, "doc", row)?))?;
            }
        }
        Ok(())
    }
}

fn record(kind: &str, columns: &str, row: &Row) -> Result<Json> {
    let mut record = Map::from_iter([("type".into(), kind.into())]);
    for (index, (name, value)) in columns.split(", ").zip(&row.0).enumerate() {
        let value = match (name, value) {
            (_, Value::Text(_)) if HOLD_JSON.contains(&name) => row.document(index)?,
            (_, Value::Text(text)) => text.as_ref().into(),
            ("mission", Value::Integer(id)) => format!("m{id}").into(),
            ("session", Value::Integer(id)) => format!("s{id}").into(),
            ("task", Value::Integer(id)) => format!("t{id}").into(),
            (_, Value::Integer(number)) => (*number).into(),
            _ => Json::Null,
        };
        match value {
            Json::Object(fields) if name == "doc" => record.extend(fields),
            value => _ = record.insert(name.into(), value),
        }
    }
    Ok(record.into())
}
