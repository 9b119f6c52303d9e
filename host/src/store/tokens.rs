//! The tokens of a team's server, which belong to no one scope.

use super::Tx;

use super::locks::{ACCESS_SCOPE, Lock};
use crate::domain::{Digest, Event, Result, Scope, Token};

impl Tx<'_> {
    pub fn token(&self, digest: Digest) -> Result<Option<Token>> {
        self.lock(Lock::Tokens)?;
        self.document("SELECT doc FROM tokens WHERE digest = ?", [digest])
    }

    /// Oldest first.
    pub fn tokens(&self) -> Result<Vec<(Digest, Token)>> {
        self.lock(Lock::Tokens)?;
        let sql = "SELECT digest, doc FROM tokens  ORDER BY digest";
        let mut tokens: Vec<(Digest, Token)> =
            self.rows(sql, (), |row| Ok((row.get(0)?, row.document(1)?)))?;
        tokens.sort_by_key(|(_, token)| token.created_at);
        Ok(tokens)
    }

    pub fn save_token(&self, digest: Digest, token: &Token, event: &Event) -> Result<()> {
        self.lock(Lock::Tokens)?;
        self.execute(
            "INSERT INTO tokens (digest, doc) VALUES (?1, ?2) ON CONFLICT (digest) DO UPDATE SET doc = ?2",
            (digest, serde_json::to_string(token)?),
        )?;
        self.within(&Scope(ACCESS_SCOPE.into()))?.append(event)
    }
}
