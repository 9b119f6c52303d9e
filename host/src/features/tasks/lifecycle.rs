//! Moves a task, with all that follows from the move: its event, its children, its dependants.

use serde_json::json;

use crate::domain::{Action, AgentId, Result, State, Task, TaskId};
use crate::engine::Context;

impl Context<'_> {
    /// The caller's own step.
    pub fn advance(&self, task: &mut Task, action: Action) -> Result<()> {
        self.advance_as(Some(&self.caller.id), task, action)
    }

    /// A step that hcx takes by itself.
    pub fn advance_unasked(&self, task: &mut Task, action: Action) -> Result<()> {
        self.advance_as(None, task, action)
    }

    fn advance_as(&self, actor: Option<&AgentId>, task: &mut Task, action: Action) -> Result<()> {
        let (kind, text) = action.event();
        let (text, attempt) = (text.map(String::from), task.attempt());
        task.step(actor.unwrap_or(&self.caller.id), action, self.now)?;
        self.tx.save_task(task)?;
        self.log_as(
            actor,
            &*task,
            kind,
            json!({ "state": task.state(), "attempt": attempt, "text": text }),
        )?;
        match task.state() {
            State::Committed => self
                .tx
                .dependants(task.id)?
                .iter_mut()
                .try_for_each(|dependant| self.unlock(dependant)),
            State::Failed | State::Cancelled | State::Superseded => {
                let reason = format!("{} is {}.", task.id, task.state());
                let mut children = self.tx.live_children(task.mission, Some(task.id))?;
                children.iter_mut().try_for_each(|child| {
                    self.advance_unasked(child, Action::Cancel(reason.clone()))
                })
            }
            _ => Ok(()),
        }
    }

    /// Its dependencies that are not committed.
    pub fn awaited_by(&self, task: &Task) -> Result<Vec<Task>> {
        let mut awaited = task
            .depends_on
            .iter()
            .map(|&id| self.tx.task(id))
            .collect::<Result<Vec<_>>>()?;
        awaited.retain(|dependency| dependency.state() != State::Committed);
        Ok(awaited)
    }

    /// Makes a pending task ready if it waits for nothing.
    pub fn unlock(&self, task: &mut Task) -> Result<()> {
        if task.state() == State::Pending && self.awaited_by(task)?.is_empty() {
            self.advance_unasked(task, Action::Unlock)?;
        }
        Ok(())
    }

    /// Refuses tasks that would wait for each other. A parent waits for its children.
    pub fn require_no_cycle(
        &self,
        starts: impl IntoIterator<Item = TaskId>,
        name: impl Fn(&Task) -> String,
    ) -> Result<()> {
        let cycle = crate::domain::graph::find_cycle(starts, |id| {
            let task = self.tx.task(id)?;
            if !task.state().is_live() {
                return Ok(vec![]);
            }
            let children = self.tx.live_children(task.mission, Some(id))?;
            Ok(children
                .iter()
                .map(|child| child.id)
                .chain(task.depends_on)
                .collect())
        })?;
        let Some(cycle) = cycle else { return Ok(()) };
        let names = cycle
            .into_iter()
            .map(|id| Ok(name(&self.tx.task(id)?)))
            .collect::<Result<Vec<_>>>()?;
        crate::domain::Code::InvalidArgument.refuse(
            format!(
                "These tasks would wait for each other in a cycle: {}.",
                names.join(" → ")
            ),
            "Remove a dependency. A parent always waits for its children.",
        )
    }
}
