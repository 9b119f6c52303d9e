//! What a request's token allows, and whose namespace its callers are in.

use super::context::Context;
use super::service::Call;
use crate::domain::{Access, Code, Mission, Result, Stored, ThreadId};
use crate::store::Artifacts;

impl Call<'_> {
    pub fn require_writer(&self) -> Result<()> {
        let Some(token) = self
            .request
            .token
            .as_ref()
            .filter(|it| it.access == Access::ReadOnly)
        else {
            return Ok(());
        };
        Code::Forbidden.refuse(
            format!("The token {} is read-only.", token.name),
            "The user needs an agent or operator token.",
        )
    }

    pub fn require_every_scope(&self, subject: &str) -> Result<()> {
        if self.request.confinement().is_none() {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!("{subject} spans scopes, and this token reaches one."),
            "The user needs a token with no scope.",
        )
    }
}

impl Context<'_> {
    /// A thread that the caller's own Codex named.
    pub fn own_thread(&self, thread: ThreadId) -> ThreadId {
        self.call
            .request
            .token_name()
            .map(|token| thread.under(token))
            .unwrap_or(thread)
    }

    /// Where the server confines missions, refuses an agent's token that has no part in this one.
    pub fn require_admission(&self, mission: &Mission) -> Result<()> {
        let Some(token) = self
            .call
            .request
            .token
            .as_ref()
            .filter(|it| it.access != Access::Operator)
        else {
            return Ok(());
        };
        if self
            .settings
            .serving
            .admits(&token.name, mission.director.token().as_ref())
        {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!("{} belongs to another token.", mission.id),
            "Leave it alone. The server's administrator can add this token to server.mission_guests.",
        )
    }

    /// Lets this scope read what a query stored.
    pub fn adopt(&self, stored: Stored, media_type: Option<&str>) -> Result<()> {
        self.require_stored(stored)?;
        self.tx.save_artifact(stored, media_type)
    }

    /// Another machine must have uploaded it to this scope, not merely named it.
    pub fn require_stored(&self, stored: Stored) -> Result<()> {
        if self.call.request.token.is_some() {
            self.tx.artifact(stored.sha256)?;
        }
        // `hcx gc` may have run since the query.
        if !Artifacts::of(&self.environment.home)
            .path_of(stored.sha256)
            .exists()
        {
            return Code::Busy.refuse(
                "A file was cleared away before it was recorded.",
                "Try again.",
            );
        }
        Ok(())
    }
}
