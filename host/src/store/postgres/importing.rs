//! PostgreSQL's part in copying a ledger from one store into the other.

use super::connection::Postgres;
use crate::domain::Result;
use crate::store::backend::{Backend, Importing};
use crate::store::sql::Params;

impl Importing for Postgres {
    fn clear_own_tables(&self) -> Result<()> {
        self.execute("DELETE FROM artifact_contents", &[])?;
        self.execute("DELETE FROM memory_postings", &[])
    }

    fn last_source_id(&self) -> Result<i64> {
        Ok(self
            .value("SELECT last_value FROM sources_id_seq", ())?
            .unwrap_or(0))
    }

    fn continue_ids(&self, last_source_id: i64) -> Result<()> {
        for (table, column, at_least) in [
            ("scopes", "id", 0),
            ("decisions", "id", 0),
            ("memories", "entry", 0),
            ("sources", "id", last_source_id),
        ] {
            // A sequence is never set back, since that would last even if the copy were undone.
            let sequence = format!("{table}_{column}_seq");
            let sql = format!(
                "SELECT setval('{sequence}', greatest(last_value, (SELECT max({column}) FROM {table}), ?)) FROM {sequence}"
            );
            self.execute(&sql, &[at_least].values())?;
        }
        Ok(())
    }
}
