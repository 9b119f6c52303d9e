//! Copies a whole ledger, row by row, from one store into another.

use super::Tx;
use super::artifact_files::Artifacts;
use crate::domain::{Result, Stored};

/// Every table that both stores have, with its columns and the order in which its rows are copied. A row comes after
/// any that it refers to.
const TABLES: [(&str, &str, &str); 32] = [
    ("scopes", "id, name, head_seq, head_hash, flushed", "id"),
    (
        "missions",
        "scope, id, doc, state, session, ended_at",
        "scope, id",
    ),
    (
        "tasks",
        "scope, id, mission, parent, doc, name, state, live, lease_until, started_at",
        "scope, id",
    ),
    (
        "task_counts",
        "scope, mission, state, tasks",
        "scope, mission, state",
    ),
    ("dependencies", "scope, task, needs", "scope, needs, task"),
    (
        "subtrees",
        "scope, mission, task, doc",
        "scope, mission, task",
    ),
    (
        "agents",
        "scope, id, task, running_in, session, doc",
        "rowid",
    ),
    (
        "spending",
        "scope, mission, task, agent, model, doc",
        "scope, mission, task, agent, model",
    ),
    (
        "spending_history",
        "scope, mission, at, role, model, tokens, cost_micro_usd",
        "scope, mission, at, role, model",
    ),
    (
        "artifacts",
        "scope, sha256, size, media_type",
        "scope, sha256",
    ),
    (
        "receipts",
        "scope, caller, request_id, request, reply, at",
        "scope, caller, request_id",
    ),
    (
        "events",
        "scope, seq, at, mission, task, actor, kind, data, hash",
        "scope, seq",
    ),
    (
        "decisions",
        "id, scope, at, mission, task, caller, gate, policy, component, enforced, verdict, rule, message, request, facts, settings",
        "id",
    ),
    (
        "decision_counts",
        "scope, gate, policy, component, allowed",
        "scope, gate, policy, component",
    ),
    ("members", "name, holder, at_work, doc", "name"),
    (
        "messages",
        "id, sender, recipient, kind, state, doc, sent_at, answer",
        "id",
    ),
    (
        "memories",
        "entry, scope, id, state, digest, terms, weight, doc",
        "entry",
    ),
    (
        "memory_revisions",
        "scope, id, revision, doc",
        "scope, id, revision",
    ),
    ("memory_terms", "scope, term, memories", "scope, term"),
    ("memory_vectors", "scope, id, model, vector", "scope, id"),
    ("task_vectors", "scope, task, model, vector", "scope, task"),
    (
        "sources",
        "id, scope, at, expires, thread, turn, text",
        "id",
    ),
    (
        "handoffs",
        "scope, id, source_id, revision, doc, forgotten",
        "scope, id",
    ),
    ("contracts", "scope, id, doc", "scope, id"),
    ("tokens", "digest, doc", "digest"),
    (
        "limit_records",
        "kind, key, session, updated, doc",
        "kind, key",
    ),
    ("worktrees", "scope, mission, workplace, doc", "rowid"),
    ("task_changes", "scope, task, doc", "scope, task"),
    (
        "sessions",
        "scope, id, thread, updated, waiting, doc",
        "scope, id",
    ),
    ("turns", "scope, session, key, doc", "scope, session, key"),
    ("notified", "key", "key"),
    (
        "approvals",
        "scope, id, holder, state, updated, doc",
        "scope, id",
    ),
];

/// Is told what is being copied, how many are done, and how many there are.
pub type Progress<'a> = &'a dyn Fn(&str, u64, u64);

#[derive(Default)]
pub struct Transferred {
    pub artifacts: usize,
    /// A warning for each artifact that was damaged or missing, and so was left out.
    pub warnings: Vec<String>,
}

impl Tx<'_> {
    /// Whether anything has ever been written.
    pub fn is_in_use(&self) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM scopes)", ())
    }

    /// Replaces all of this ledger with `source`, which must be of the other store. Artifacts pass through `staging`.
    pub fn replace_with(
        &self,
        source: &Tx,
        staging: &Artifacts,
        progress: Progress,
    ) -> Result<Transferred> {
        for (table, ..) in TABLES.iter().rev() {
            self.execute(&format!("DELETE FROM {table}"), ())?;
        }
        self.backend.clear_own_tables()?;
        for (table, columns, order) in TABLES {
            let total = source.value(&format!("SELECT count(*) FROM {table}"), ())?;
            let places = Vec::from_iter(columns.split(',').map(|_| "?")).join(", ");
            let insert = format!("INSERT INTO {table} ({columns}) VALUES ({places})");
            let mut copied = 0;
            source.each_row(
                &format!("SELECT {columns} FROM {table} ORDER BY {order}"),
                (),
                |row| {
                    self.backend.execute(&insert, &row.0)?;
                    copied += 1;
                    progress(table, copied, total);
                    Ok(())
                },
            )?;
        }
        self.backend
            .continue_ids(source.backend.last_source_id()?)?;
        source.each_row(
            "SELECT scope, entry, terms FROM memories WHERE terms != '' ORDER BY entry",
            (),
            |row| {
                let terms: String = row.get(2)?;
                self.backend
                    .add_terms(row.get(0)?, row.get(1)?, &Vec::from_iter(terms.split(' ')))
            },
        )?;
        self.copy_contents(source, staging, progress)
    }

    fn copy_contents(
        &self,
        source: &Tx,
        staging: &Artifacts,
        progress: Progress,
    ) -> Result<Transferred> {
        let artifacts = source.rows(
            "SELECT scope, sha256, size FROM artifacts ORDER BY sha256",
            (),
            |row| {
                Ok((
                    row.get(0)?,
                    Stored {
                        sha256: row.get(1)?,
                        size: row.get(2)?,
                    },
                ))
            },
        )?;
        let mut transferred = Transferred::default();
        let mut last = None;
        for (&(scope, stored), number) in artifacts.iter().zip(1..) {
            match (Tx { scope, ..*source }).read_content(stored, 0, stored.size) {
                Ok(bytes) => {
                    (Tx { scope, ..*self }).keep_content(staging.stage(
                        "An artifact",
                        &bytes[..],
                        stored.size,
                    )?)?;
                    // One that several scopes have is counted once.
                    transferred.artifacts +=
                        usize::from(last.replace(stored.sha256) != Some(stored.sha256));
                }
                Err(error) if source.backend.has_failed() => return Err(error),
                Err(error) => transferred.warnings.push(error.message),
            }
            progress("artifact contents", number, artifacts.len() as u64);
        }
        Ok(transferred)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;
    use crate::config::Home;
    use crate::domain::Scope;
    use crate::store::Ledger;

    #[test]
    fn every_column_is_copied_but_for_the_clock_of_one_machine() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::in_home(&Home::at(folder.path().into()), Duration::ZERO).unwrap();
        let sql =
            "SELECT t.name || '.' || c.name FROM pragma_table_list t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'";
        let stored: Vec<String> = ledger
            .read(&Scope::NONE, |tx| tx.rows(sql, (), |row| row.get(0)))
            .unwrap();
        let copied = TABLES.iter().flat_map(|(table, columns, _)| {
            columns
                .split(", ")
                .map(move |column| format!("{table}.{column}"))
        });
        let left_out = ["scopes.boot", "scopes.clock_lead"].map(String::from);
        assert_eq!(
            BTreeSet::from_iter(stored),
            copied.chain(left_out).collect()
        );
    }
}
