//! The full-text index of the active memories.

use std::collections::BTreeSet;

use super::tx::damaged;
use crate::domain::{Memory, Result, words};
use crate::store::Tx;

pub struct Indexed {
    pub memory: Memory,
    pub terms: String,
    pub weight: f32,
}

impl Tx<'_> {
    /// Replaces what the index holds of a memory.
    pub(super) fn index_memory(&self, entry: i64, text: Option<&str>) -> Result<()> {
        let before: String = self.value("SELECT terms FROM memories WHERE entry = ?", [entry])?;
        if !before.is_empty() {
            self.execute("DELETE FROM memory_index WHERE rowid = ?", [entry])?;
            for term in before.split(' ').chain([""]) {
                self.execute(
                    "UPDATE memory_terms SET memories = memories - 1 WHERE scope = ? AND term = ?",
                    (self.scope, term),
                )?;
                self.execute(
                    "DELETE FROM memory_terms WHERE scope = ? AND term = ? AND memories = 0",
                    (self.scope, term),
                )?;
            }
        }
        let words = text.map(words::of_text).unwrap_or_default();
        let terms: Vec<_> = words
            .iter()
            .flat_map(|word| &word.terms)
            .map(String::as_str)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let weight: f32 = words.iter().map(|word| word.weight).sum();
        self.execute(
            "UPDATE memories SET terms = ?, weight = ? WHERE entry = ?",
            (terms.join(" "), weight, entry),
        )?;
        if terms.is_empty() {
            return Ok(());
        }
        self.execute(
            "INSERT INTO memory_index (rowid, terms) VALUES (?, ?)",
            (entry, self.phrases(&terms).join(" ")),
        )?;
        let sql = "INSERT INTO memory_terms (scope, term, memories) VALUES (?, ?, 1)
                   ON CONFLICT (scope, term) DO UPDATE SET memories = memory_terms.memories + 1";
        terms
            .iter()
            .chain(&[""])
            .try_for_each(|term| self.execute(sql, (self.scope, term)))
    }

    /// Turns terms into full-text phrases within this scope. A term never holds a quote, so inside
    /// quotes it cannot be read as syntax.
    fn phrases(&self, terms: &[&str]) -> Vec<String> {
        terms
            .iter()
            .map(|term| format!("\"{}_{term}\"", self.scope))
            .collect()
    }

    pub fn count_memories(&self) -> Result<u32> {
        self.memories_holding("")
    }

    pub fn memories_holding(&self, term: &str) -> Result<u32> {
        let sql = "SELECT memories FROM memory_terms WHERE scope = ? AND term = ?";
        Ok(self
            .rows(sql, (self.scope, term), |row| row.get(0))?
            .pop()
            .unwrap_or(0))
    }

    /// The memories with any of the terms, best first by BM25. Its cost grows with the number of
    /// matches.
    pub fn best_matches(&self, terms: &[&str], limit: u32) -> Result<Vec<Indexed>> {
        self.matches(
            &self.phrases(terms).join(" OR "),
            "bm25(memory_index), rowid DESC",
            limit,
        )
    }

    /// The newest memories that have all of the terms.
    pub fn newest_matches(&self, terms: &[&str], limit: u32) -> Result<Vec<Indexed>> {
        self.matches(&self.phrases(terms).join(" AND "), "rowid DESC", limit)
    }

    fn matches(&self, query: &str, order: &str, limit: u32) -> Result<Vec<Indexed>> {
        if query.is_empty() {
            return Ok(vec![]);
        }
        let sql = format!(
            "SELECT doc, terms, weight FROM (SELECT rowid AS found FROM memory_index WHERE memory_index MATCH ? ORDER BY {order} LIMIT ?)
             CROSS JOIN memories ON entry = found"
        );
        let rows = self.rows(&sql, (query, limit), |row| {
            Ok((row.get::<_, String>(0)?, row.get(1)?, row.get(2)?))
        })?;
        rows.into_iter()
            .map(|(doc, terms, weight)| {
                Ok(Indexed {
                    memory: serde_json::from_str(&doc).map_err(damaged)?,
                    terms,
                    weight,
                })
            })
            .collect()
    }
}
