use std::collections::BTreeMap;

use super::Tx;
use crate::domain::{Code, MissionId, Result, State, Task, TaskId, Timestamp};

impl Tx<'_> {
    pub fn next_task_id(&self) -> Result<TaskId> {
        self.value("SELECT coalesce(max(id), 0) + 1 FROM tasks WHERE scope = ?", [self.scope])
    }

    pub fn find_task(&self, id: TaskId) -> Result<Option<Task>> {
        self.document("SELECT doc FROM tasks WHERE scope = ? AND id = ?", (self.scope, id))
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.find_task(id)?.ok_or_else(|| {
            Code::NotFound
                .error(format!("This project has no task {id}."), "Check the id; mission_get lists them.")
        })
    }

    pub fn save_task(&self, task: &Task) -> Result<()> {
        self.execute(
            "INSERT INTO tasks (scope, id, mission, parent, doc) VALUES (?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET doc = excluded.doc",
            (self.scope, task.id, task.mission, task.parent, serde_json::to_string(task)?),
        )
    }

    /// Saves a task whose `depends_on` has grown.
    pub fn save_dependencies(&self, task: &Task) -> Result<()> {
        self.save_task(task)?;
        let sql = "INSERT OR IGNORE INTO dependencies (scope, task, needs) VALUES (?, ?, ?)";
        task.depends_on.iter().try_for_each(|needs| self.execute(sql, (self.scope, task.id, needs)))
    }

    pub fn dependants(&self, id: TaskId) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM dependencies d CROSS JOIN tasks t ON t.scope = d.scope AND t.id = d.task
                   WHERE d.scope = ? AND needs = ? ORDER BY d.task";
        let mut tasks: Vec<Task> = self.documents(sql, (self.scope, id))?;
        tasks.retain(|task| task.depends_on.contains(&id));
        Ok(tasks)
    }

    pub fn children(&self, mission: MissionId, parent: Option<TaskId>) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks INDEXED BY tasks_by_parent
                   WHERE scope = ? AND mission = ? AND parent IS ? ORDER BY id";
        self.documents(sql, (self.scope, mission, parent))
    }

    pub fn live_children(&self, mission: MissionId, parent: Option<TaskId>) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks INDEXED BY tasks_by_parent
                   WHERE scope = ? AND mission = ? AND parent IS ? AND live = 1 ORDER BY id";
        self.documents(sql, (self.scope, mission, parent))
    }

    /// Parents come before their children.
    pub fn live_descendants(&self, mission: MissionId, parent: Option<TaskId>) -> Result<Vec<Task>> {
        let mut tasks = self.live_children(mission, parent)?;
        let mut next = 0;
        while let Some(id) = tasks.get(next).map(|task| task.id) {
            tasks.extend(self.live_children(mission, Some(id))?);
            next += 1;
        }
        Ok(tasks)
    }

    pub fn count_children(&self, mission: MissionId, parent: Option<TaskId>) -> Result<u32> {
        let sql = "SELECT count(*) FROM tasks WHERE scope = ? AND mission = ? AND parent IS ?";
        self.value(sql, (self.scope, mission, parent))
    }

    /// The newest child of that name.
    pub fn child_named(
        &self,
        mission: MissionId,
        parent: Option<TaskId>,
        name: &str,
    ) -> Result<Option<Task>> {
        let sql = "SELECT doc FROM tasks WHERE scope = ? AND mission = ? AND parent IS ? AND name = ?
                   ORDER BY id DESC LIMIT 1";
        self.document(sql, (self.scope, mission, parent, name))
    }

    /// Nearest first.
    pub fn ancestors(&self, task: &Task) -> Result<Vec<Task>> {
        let (mut ancestors, mut next) = (Vec::new(), task.parent);
        while let Some(id) = next {
            let ancestor = self.task(id)?;
            next = ancestor.parent;
            ancestors.push(ancestor);
        }
        Ok(ancestors)
    }

    pub fn tasks_after(&self, mission: MissionId, after: Option<TaskId>, limit: u32) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks WHERE scope = ? AND mission = ? AND id > ? ORDER BY id LIMIT ?";
        self.documents(sql, (self.scope, mission, after.unwrap_or(TaskId(0)), limit))
    }

    pub fn tasks_in_state(&self, mission: MissionId, state: State, limit: u32) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks WHERE scope = ? AND mission = ? AND state = ? ORDER BY id LIMIT ?";
        self.documents(sql, (self.scope, mission, state.to_string(), limit))
    }

    pub fn count_by_state(&self, mission: MissionId) -> Result<BTreeMap<State, u32>> {
        let sql = "SELECT state, count(*) FROM tasks WHERE scope = ? AND mission = ? GROUP BY state";
        let counts =
            self.rows(sql, (self.scope, mission), |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?;
        counts.into_iter().map(|(state, count)| Ok((serde_json::from_value(state.into())?, count))).collect()
    }

    /// Children come before their parents.
    pub fn overdue_leases(&self, now: Timestamp) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks INDEXED BY tasks_by_lease WHERE scope = ? AND lease_until <= ? ORDER BY id DESC";
        self.documents(sql, (self.scope, now))
    }
}
