//! Which news the `notify` command has had.

use super::Tx;
use super::locks::Lock;
use crate::domain::Result;

impl Tx<'_> {
    pub fn is_notified(&self, key: &str) -> Result<bool> {
        self.lock(Lock::News)?;
        self.value(
            "SELECT EXISTS (SELECT 1 FROM notified WHERE key = ?)",
            [key],
        )
    }

    pub fn mark_notified(&self, key: &str) -> Result<()> {
        self.lock(Lock::News)?;
        self.execute("INSERT INTO notified (key) VALUES (?)", [key])
    }
}
