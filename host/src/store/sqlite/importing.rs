//! SQLite's part in copying a ledger from one store into the other.

use super::connection::Sqlite;
use crate::domain::Result;
use crate::store::backend::{Backend, Importing, Start};
use crate::store::sql::Params;
use crate::store::tx::Tx;

impl Importing for Sqlite {
    fn clear_own_tables(&self) -> Result<()> {
        self.execute(
            "INSERT INTO memory_index (memory_index) VALUES ('delete-all')",
            &[],
        )
    }

    fn last_source_id(&self) -> Result<i64> {
        Tx::new(self, &Default::default(), Start::default()).value(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'sources'",
            (),
        )
    }

    /// Any other table's next id follows its highest by itself.
    fn continue_ids(&self, last_source_id: i64) -> Result<()> {
        self.execute("DELETE FROM sqlite_sequence WHERE name = 'sources'", &[])?;
        self.execute(
            "INSERT INTO sqlite_sequence (name, seq) VALUES ('sources', ?)",
            &[last_source_id].values(),
        )
    }
}
