//! The memories' terms, in a table with one row for each term of each memory.

use super::connection::Postgres;
use crate::domain::Result;
use crate::store::backend::{Backend, Search, TermIndex};
use crate::store::sql::Params;

/// BM25 for a text in which each term occurs once. hcx scores the memories that this finds again by itself, so the two
/// stores need only agree on which are worth scoring.
const BEST_OF_ANY: &str = "
    SELECT entry AS found FROM (
        SELECT entry, sum(ln(1 + (SELECT memories FROM memory_terms WHERE scope = ?3 AND term = '') / CAST(t.memories AS REAL))) AS rarity
        FROM memory_terms t JOIN memory_postings p USING (scope, term)
        WHERE scope = ?3 AND term = ANY (string_to_array(?1, ' ')) GROUP BY entry
    ) matched ORDER BY rarity / (1.3 + 0.11 * (SELECT weight FROM memories WHERE entry = matched.entry)) DESC, entry DESC LIMIT ?2";

const NEWEST_OF_ALL: &str = "
    SELECT entry AS found FROM memory_postings p WHERE scope = ?3 AND term = split_part(?1, ' ', 1) AND NOT EXISTS (
        SELECT 1 FROM unnest(string_to_array(?1, ' ')) wanted
        WHERE (SELECT entry FROM memory_postings WHERE scope = ?3 AND term = wanted AND entry = p.entry) IS NULL
    ) ORDER BY entry DESC LIMIT ?2";

impl TermIndex for Postgres {
    fn add_terms(&self, scope: i64, entry: i64, terms: &[&str]) -> Result<()> {
        let sql = "INSERT INTO memory_postings (scope, entry, term) SELECT ?, ?, unnest(string_to_array(?, ' '))";
        self.execute(sql, &(scope, entry, terms.join(" ")).values())
    }

    fn remove_terms(&self, scope: i64, entry: i64, terms: &[&str]) -> Result<()> {
        let sql = "DELETE FROM memory_postings WHERE scope = ? AND entry = ? AND term = ANY (string_to_array(?, ' '))";
        self.execute(sql, &(scope, entry, terms.join(" ")).values())
    }

    /// A removed term is a deleted row like any other.
    fn purge_terms(&self) -> Result<()> {
        Ok(())
    }

    fn search(&self, _: i64, search: Search, terms: &[&str]) -> (&'static str, String) {
        let sql = match search {
            Search::BestOfAny => BEST_OF_ANY,
            Search::NewestOfAll => NEWEST_OF_ALL,
        };
        (sql, terms.join(" "))
    }
}
