//! Loads and saves an [`AccountChain`].

use super::tx::Tx;
use crate::domain::{AccountChain, MissionId, Result, TaskId};

impl Tx<'_> {
    pub fn account_chain(&self, mission: MissionId, task: Option<TaskId>) -> Result<AccountChain> {
        let task = task.map(|id| self.task(id)).transpose()?;
        let ancestors = task.as_ref().map(|task| self.ancestors(task)).transpose()?;
        let tasks = task
            .into_iter()
            .chain(ancestors.unwrap_or_default())
            .collect();
        Ok(AccountChain {
            mission: self.mission(mission)?,
            tasks,
        })
    }

    /// Saves the accounts and the leases. A task whose state has changed must be saved with
    /// `save_task`.
    pub fn save_accounts(&self, accounts: &AccountChain) -> Result<()> {
        accounts
            .tasks
            .iter()
            .try_for_each(|task| self.touch_task(task))?;
        self.touch_mission(&accounts.mission)
    }
}
