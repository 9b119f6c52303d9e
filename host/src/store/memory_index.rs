//! The full-text index of the active memories.

use std::collections::BTreeSet;

use super::backend::Search;
use crate::domain::memory::words;
use crate::domain::{Memory, Result};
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
            let terms: Vec<_> = before.split(' ').collect();
            self.prepare_to_write()?;
            self.backend.remove_terms(self.scope, entry, &terms)?;
            for term in terms.into_iter().chain([""]) {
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
        self.prepare_to_write()?;
        self.backend.add_terms(self.scope, entry, &terms)?;
        let sql = "INSERT INTO memory_terms (scope, term, memories) VALUES (?, ?, 1)
                   ON CONFLICT (scope, term) DO UPDATE SET memories = memory_terms.memories + 1";
        terms
            .iter()
            .chain(&[""])
            .try_for_each(|term| self.execute(sql, (self.scope, term)))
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

    /// The memories with any of the terms, best first. Its cost grows with the number of
    /// matches.
    pub fn best_matches(&self, terms: &[&str], limit: u32) -> Result<Vec<Indexed>> {
        self.matches(Search::BestOfAny, terms, limit)
    }

    /// The newest memories that have all of the terms.
    pub fn newest_matches(&self, terms: &[&str], limit: u32) -> Result<Vec<Indexed>> {
        self.matches(Search::NewestOfAll, terms, limit)
    }

    fn matches(&self, search: Search, terms: &[&str], limit: u32) -> Result<Vec<Indexed>> {
        if terms.is_empty() {
            return Ok(vec![]);
        }
        let (entries, query) = self.backend.search(self.scope, search, terms);
        let sql = format!(
            "SELECT doc, terms, weight FROM ({entries}) entries CROSS JOIN memories WHERE entry = found"
        );
        self.rows(&sql, (query, limit, self.scope), |row| {
            Ok(Indexed {
                memory: row.document(0)?,
                terms: row.get(1)?,
                weight: row.get(2)?,
            })
        })
    }
}
