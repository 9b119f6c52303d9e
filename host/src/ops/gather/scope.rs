//! Queries that tie the project to its scope.

use serde::{Deserialize, Serialize};

use super::{Machine, Query};
use crate::domain::{Code, Result, Scope};

/// Follows a write, so that a later change of remote or folder name loses nothing.
#[derive(Debug, Serialize, Deserialize)]
pub struct PinScope {}

impl Query for PinScope {
    type Answer = ();

    fn run(
        &self,
        Machine {
            environment,
            project,
            scope,
            ..
        }: &Machine,
    ) -> Result<()> {
        if environment.scope.is_none()
            && let Err(error) = project.bind(&environment.home, scope)
        {
            tracing::debug!("the scope was not pinned: {error}");
        }
        Ok(())
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FindOwnScope {}

impl Query for FindOwnScope {
    type Answer = Option<Scope>;

    fn run(&self, machine: &Machine) -> Result<Self::Answer> {
        Ok(Some(machine.project.own_scope().0))
    }

    fn run_nowhere(&self) -> Result<Self::Answer> {
        Ok(None)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rebind {
    pub scope: Option<Scope>,
}

impl Query for Rebind {
    type Answer = ();

    fn run(
        &self,
        Machine {
            environment,
            project,
            ..
        }: &Machine,
    ) -> Result<()> {
        if environment.scope.is_some() {
            return Code::InvalidState.refuse(
                "HCX_SCOPE is set, and overrides any binding.",
                "The user can unset it.",
            );
        }
        project.rebind(&environment.home, self.scope.as_ref())
    }
}
