//! A task together with everything that pays for it.

use crate::domain::{Account, AgentId, Limits, Mission, Task, TaskId, Timestamp};

/// A task with everything that pays for it. Changes to it are in memory until it is saved.
pub struct AccountChain {
    pub mission: Mission,
    /// The task and its ancestors, nearest first. Empty for the mission itself.
    pub tasks: Vec<Task>,
}

impl AccountChain {
    pub fn task(&self) -> Option<&Task> {
        self.tasks.first()
    }

    pub fn accounts_mut(&mut self) -> impl Iterator<Item = &mut Account> {
        self.tasks
            .iter_mut()
            .map(|task| &mut task.account)
            .chain([&mut self.mission.account])
    }

    pub fn accounts(&self) -> impl Iterator<Item = (Option<TaskId>, &Account)> {
        self.tasks
            .iter()
            .map(|task| (Some(task.id), &task.account))
            .chain([(None, &self.mission.account)])
    }

    pub fn is_exhausted(&self, now: Timestamp) -> bool {
        self.accounts()
            .any(|(_, account)| account.is_exhausted(now))
    }

    pub fn has_a_limit(&self) -> bool {
        self.accounts()
            .any(|(_, account)| account.limit != Limits::default())
    }

    /// Records that `agent` is alive. If it holds the task, this renews its lease and the leases
    /// above it.
    pub fn heartbeat(&mut self, agent: &AgentId, now: Timestamp) {
        if self.task().is_some_and(|task| task.holder() == Some(agent)) {
            self.tasks.iter_mut().for_each(|task| _ = task.renew(now));
        }
        self.mission.active_at = Some(now);
        self.mission.is_director_idle &= self.mission.director != *agent;
    }
}
