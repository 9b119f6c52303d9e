//! Running sums over the tasks below a task, so that no operation has to walk them.

use serde::{Deserialize, Serialize};

use crate::domain::spending::amounts::{Amounts, Usage};
use crate::domain::spending::budget::Balance;
use crate::domain::{Task, TaskId};

/// What the tasks under a task or a mission amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subtree {
    pub parent: Option<TaskId>,
    /// How many children it has had, ended ones included.
    pub children: u32,
    /// What is left of its own limits. None once the task has ended.
    unspent: Option<Usage>,
    /// What its live children hold together. It is wide enough that adding and taking away are always exact.
    reserved: Amounts<u128>,
}

impl Subtree {
    pub fn reserved(&self) -> Usage {
        Usage::from_fn(|measure| u64::try_from(self.reserved[measure]).unwrap_or(u64::MAX))
    }

    /// What the task keeps from its parent, as `Balance::held` says.
    pub fn held(&self) -> Usage {
        let reserved = self.reserved();
        let live =
            |unspent: Usage| Usage::from_fn(|measure| unspent[measure].max(reserved[measure]));
        self.unspent.map(live).unwrap_or_default()
    }

    /// The same subtree, with its own task as that is now.
    pub fn following(self, task: &Task) -> Self {
        let alone = Balance {
            limit: task.account.limit,
            used: task.account.summed,
            reserved: Usage::default(),
        };
        Self {
            parent: task.parent,
            unspent: task.state().is_live().then(|| alone.held()),
            ..self
        }
    }

    /// The same subtree, after one child has come to hold `after` in place of `before`.
    pub fn with_child_holding(self, before: Usage, after: Usage) -> Self {
        let swap = |measure| {
            (self.reserved[measure] + u128::from(after[measure]))
                .saturating_sub(before[measure].into())
        };
        Self {
            reserved: Amounts::from_fn(swap),
            ..self
        }
    }
}
