//! What a token lets its bearer do on a team's server.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Code, Result, Scope, Timestamp, TokenName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    Agent,
    Operator,
}

/// Its secret is not stored, only a digest of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: TokenName,
    pub access: Access,
    /// The only one that it reaches.
    #[schemars(with = "Option<String>")]
    pub scope: Option<Scope>,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    pub fn require_reach(&self, scope: &Scope) -> Result<()> {
        if self.scope.as_ref().is_none_or(|only| only == scope) {
            return Ok(());
        }
        let message = format!(
            "The token {} does not reach the scope {}.",
            self.name, scope.0
        );
        Code::Forbidden.refuse(message, "The user needs a token for this scope.")
    }
}
