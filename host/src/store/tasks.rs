use std::collections::BTreeMap;

use super::Tx;
use super::record_tables::Table;
use super::sql::damaged;
use crate::domain::{Code, Limits, MissionId, Result, State, Task, TaskId, Timestamp};

/// The condition for a child of `parent`, where the first parameters are the scope, the mission and that parent.
/// PostgreSQL uses no index for a comparison that must also match NULL, so there are two.
fn below(parent: Option<TaskId>) -> &'static str {
    match parent {
        Some(_) => "scope = ?1 AND mission = ?2 AND parent = ?3",
        None => "scope = ?1 AND mission = ?2 AND parent IS NULL",
    }
}

impl Tx<'_> {
    pub fn next_task_id(&self) -> Result<TaskId> {
        self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM tasks WHERE scope = ?",
            [self.scope],
        )
    }

    pub fn find_task(&self, id: TaskId) -> Result<Option<Task>> {
        self.record(
            Table::Tasks,
            "SELECT doc FROM tasks WHERE scope = ? AND id = ?",
            (self.scope, id),
        )
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.find_task(id)?.ok_or_else(|| {
            Code::NotFound.error(
                format!("This project has no task {id}."),
                "Check the id; mission_get or `hcx status` lists them.",
            )
        })
    }

    pub fn save_task(&self, task: &Task) -> Result<()> {
        let (stored, subtree) = (
            self.find_task(task.id)?,
            self.subtree(task.mission, Some(task.id))?,
        );
        let (before, state) = (
            stored.as_ref().map(|it| it.state().to_string()),
            task.state().to_string(),
        );
        if before.as_ref() == Some(&state) {
            self.rewrite_task(task)?;
            return self.update_subtrees_from(task, subtree);
        }
        // SQLite rewrites an index whenever one of its columns is set, even to the same value.
        let sql = if stored.is_some_and(|it| it.state().is_live() == task.state().is_live()) {
            "UPDATE tasks SET state = ?3, lease_until = ?4, started_at = ?5, doc = ?6 WHERE scope = ?1 AND id = ?2"
        } else {
            "INSERT INTO tasks (scope, id, state, lease_until, started_at, doc, mission, parent, name, live)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (scope, id) DO UPDATE SET state = ?3, lease_until = ?4, started_at = ?5, doc = ?6, live = ?10"
        };
        let doc = serde_json::to_string(task)?;
        self.execute(
            sql,
            (
                self.scope,
                task.id,
                &state,
                task.lease_ends(),
                task.account.started_at,
                doc,
                task.mission,
                task.parent,
                &task.name,
                task.state().is_live(),
            ),
        )?;
        if before.is_none() {
            self.count_new_child(task)?;
        }
        self.update_subtrees_from(task, subtree)?;
        let sql = "INSERT INTO task_counts (scope, mission, state, tasks) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (scope, mission, state) DO UPDATE SET tasks = task_counts.tasks + ?4";
        let mut changes = before
            .map(|before| (before, -1))
            .into_iter()
            .chain([(state, 1)]);
        changes.try_for_each(|(state, change)| {
            self.execute(sql, (self.scope, task.mission, state, change))
        })?;
        self.note_record(Table::Tasks, (self.scope, task.id), Some(task.clone()))
    }

    /// Saves a task whose state and limits have not changed.
    pub fn touch_task(&self, task: &Task) -> Result<()> {
        self.rewrite_task(task)?;
        // What a task with no limits holds does not depend on what it uses.
        if task.account.limit == Limits::default() {
            Ok(())
        } else {
            self.update_subtrees(task)
        }
    }

    /// Updates only the record and the lease, which leaves most indexes untouched.
    fn rewrite_task(&self, task: &Task) -> Result<()> {
        let sql = "UPDATE tasks SET lease_until = ?, doc = ? WHERE scope = ? AND id = ?";
        self.change_record(
            Table::Tasks,
            (self.scope, task.id),
            task.clone(),
            |tx, task| {
                tx.execute(
                    sql,
                    (
                        task.lease_ends(),
                        serde_json::to_string(task)?,
                        tx.scope,
                        task.id,
                    ),
                )
            },
        )
    }

    /// Saves a task whose `depends_on` has grown.
    pub fn save_dependencies(&self, task: &Task) -> Result<()> {
        self.save_task(task)?;
        let sql =
            "INSERT INTO dependencies (scope, task, needs) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        task.depends_on
            .iter()
            .try_for_each(|needs| self.execute(sql, (self.scope, task.id, needs)))
    }

    pub fn dependants(&self, id: TaskId) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM dependencies d CROSS JOIN tasks t
                   WHERE t.scope = d.scope AND t.id = d.task AND d.scope = ? AND needs = ? ORDER BY d.task";
        let mut tasks: Vec<Task> = self.documents(sql, (self.scope, id))?;
        tasks.retain(|task| task.depends_on.contains(&id));
        Ok(tasks)
    }

    pub fn children(&self, mission: MissionId, parent: Option<TaskId>) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT doc FROM tasks INDEXED BY tasks_by_parent WHERE {} ORDER BY id",
            below(parent)
        );
        self.documents(&sql, (self.scope, mission, parent))
    }

    pub fn live_children(&self, mission: MissionId, parent: Option<TaskId>) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT doc FROM tasks INDEXED BY tasks_by_parent WHERE {} AND live = true ORDER BY id",
            below(parent)
        );
        self.documents(&sql, (self.scope, mission, parent))
    }

    /// Parents come before their children.
    pub fn live_descendants(
        &self,
        mission: MissionId,
        parent: Option<TaskId>,
    ) -> Result<Vec<Task>> {
        let mut tasks = self.live_children(mission, parent)?;
        let mut next = 0;
        while let Some(id) = tasks.get(next).map(|task| task.id) {
            tasks.extend(self.live_children(mission, Some(id))?);
            next += 1;
        }
        Ok(tasks)
    }

    /// Newest first.
    pub fn latest_live_children(
        &self,
        mission: MissionId,
        parent: Option<TaskId>,
        limit: u32,
    ) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT doc FROM tasks INDEXED BY tasks_by_parent WHERE {} AND live = true ORDER BY id DESC LIMIT ?4",
            below(parent)
        );
        self.documents(&sql, (self.scope, mission, parent, limit))
    }

    /// The newest child of that name.
    pub fn child_named(
        &self,
        mission: MissionId,
        parent: Option<TaskId>,
        name: &str,
    ) -> Result<Option<Task>> {
        let sql = format!(
            "SELECT doc FROM tasks WHERE {} AND name = ?4 ORDER BY id DESC LIMIT 1",
            below(parent)
        );
        self.document(&sql, (self.scope, mission, parent, name))
    }

    /// Nearest first.
    pub fn ancestors(&self, task: &Task) -> Result<Vec<Task>> {
        let mut ancestors = Vec::new();
        let mut next = task.parent;
        while let Some(id) = next {
            let ancestor = self.task(id)?;
            next = ancestor.parent;
            ancestors.push(ancestor);
        }
        Ok(ancestors)
    }

    pub fn tasks_after(
        &self,
        mission: MissionId,
        after: Option<TaskId>,
        limit: u32,
    ) -> Result<Vec<Task>> {
        let sql =
            "SELECT doc FROM tasks WHERE scope = ? AND mission = ? AND id > ? ORDER BY id LIMIT ?";
        self.documents(
            sql,
            (self.scope, mission, after.unwrap_or(TaskId(0)), limit),
        )
    }

    pub fn tasks_in_state(
        &self,
        mission: MissionId,
        state: State,
        limit: u32,
    ) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks WHERE scope = ? AND mission = ? AND state = ? ORDER BY id LIMIT ?";
        self.documents(sql, (self.scope, mission, state.to_string(), limit))
    }

    /// The tasks that someone has taken up, and that are live or have failed.
    pub fn started_tasks(&self, mission: MissionId) -> Result<Vec<Task>> {
        let sql = "SELECT doc FROM tasks WHERE scope = ? AND mission = ?
                   AND (state = 'failed' OR live = true AND started_at IS NOT NULL) ORDER BY id";
        self.documents(sql, (self.scope, mission))
    }

    pub fn count_by_state(&self, mission: MissionId) -> Result<BTreeMap<State, u32>> {
        let sql =
            "SELECT state, tasks FROM task_counts WHERE scope = ? AND mission = ? AND tasks > 0";
        let counts = self.rows(sql, (self.scope, mission), |row| {
            Ok((row.get::<String>(0)?, row.get(1)?))
        })?;
        counts
            .into_iter()
            .map(|(state, count)| {
                Ok((
                    serde_json::from_value(state.into()).map_err(damaged)?,
                    count,
                ))
            })
            .collect()
    }

    /// Children come before their parents.
    pub fn overdue_leases(&self, now: Timestamp) -> Result<Vec<Task>> {
        // Every transaction asks this first, and is thus spared a round trip.
        if Some(now) == self.now && self.leases_last_until.is_some_and(|until| now < until) {
            return Ok(vec![]);
        }
        let sql = "SELECT doc FROM tasks INDEXED BY tasks_by_lease WHERE scope = ? AND lease_until <= ? ORDER BY id DESC";
        self.documents(sql, (self.scope, now))
    }
}
