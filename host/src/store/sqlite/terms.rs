//! The memories' terms, in an FTS5 table.

use super::connection::Sqlite;
use crate::domain::Result;
use crate::store::backend::{Backend, Search, TermIndex};
use crate::store::sql::Params;

/// Turns terms into full-text phrases within a scope. A term never holds a quote, so inside quotes it cannot be read
/// as syntax.
fn phrases(scope: i64, terms: &[&str]) -> Vec<String> {
    terms
        .iter()
        .map(|term| format!("\"{scope}_{term}\""))
        .collect()
}

impl TermIndex for Sqlite {
    fn add_terms(&self, scope: i64, entry: i64, terms: &[&str]) -> Result<()> {
        let sql = "INSERT INTO memory_index (rowid, terms) VALUES (?, ?)";
        self.execute(sql, &(entry, phrases(scope, terms).join(" ")).values())
    }

    fn remove_terms(&self, _: i64, entry: i64, _: &[&str]) -> Result<()> {
        self.execute(
            "DELETE FROM memory_index WHERE rowid = ?",
            &[entry].values(),
        )
    }

    fn purge_terms(&self) -> Result<()> {
        self.execute(
            "INSERT INTO memory_index (memory_index) VALUES ('optimize')",
            &[],
        )
    }

    fn search(&self, scope: i64, search: Search, terms: &[&str]) -> (&'static str, String) {
        let phrases = phrases(scope, terms);
        match search {
            Search::BestOfAny => (
                "SELECT rowid AS found FROM memory_index WHERE memory_index MATCH ?1 ORDER BY bm25(memory_index), rowid DESC LIMIT ?2",
                phrases.join(" OR "),
            ),
            Search::NewestOfAll => (
                "SELECT rowid AS found FROM memory_index WHERE memory_index MATCH ?1 ORDER BY rowid DESC LIMIT ?2",
                phrases.join(" AND "),
            ),
        }
    }
}
