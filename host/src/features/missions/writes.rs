//! Where a task may edit: in which worktree, and which files there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    Code, EventKind, Mission, ProjectPath, Result, Task, TaskId, Workplace, WriteScope, text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::worktrees;
use crate::features::tasks::authority;
use crate::features::tasks::views::TaskState;
use crate::protocol::queries::{Locate, LocateWorkspaces};

/// Each one costs a first snapshot in the call that names it, and queries at the close.
const MAX_WORKTREES: usize = 20;

/// A territory as a caller wrote it.
pub struct Wish {
    pub writes: Vec<String>,
    pub patterns: Vec<String>,
    pub workspace: Option<String>,
}

pub struct Territory {
    pub writes: Vec<ProjectPath>,
    pub patterns: Vec<String>,
    pub workspace: Option<Workplace>,
}

/// Resolves the paths of a batch of tasks, and takes the first snapshot of each new workspace.
pub fn locate(cx: &Context, mission: &Mission, wishes: Vec<Wish>) -> Result<Vec<Territory>, Abort> {
    let prefixes: Vec<_> = wishes.iter().map(|wish| wish.writes.clone()).collect();
    let writes = if prefixes.iter().all(Vec::is_empty) {
        vec![vec![]; prefixes.len()]
    } else {
        cx.need(Locate { prefixes })?
    };
    let mut workspaces = locate_workspaces(
        cx,
        mission,
        wishes
            .iter()
            .filter_map(|wish| wish.workspace.clone())
            .collect(),
    )?
    .into_iter();
    let territories = wishes.into_iter().zip(writes).map(|(wish, writes)| {
        let workspace = wish.workspace.and_then(|_| workspaces.next());
        Territory {
            writes,
            patterns: wish.patterns,
            workspace,
        }
    });
    Ok(territories.collect())
}

fn locate_workspaces(
    cx: &Context,
    mission: &Mission,
    paths: Vec<String>,
) -> Result<Vec<Workplace>, Abort> {
    if paths.is_empty() {
        return Ok(vec![]);
    }
    let Some(own) = worktrees::callers_workplace(cx) else {
        return Code::InvalidArgument.refuse(
            "A workspace needs a current hcx on your machine.",
            "Leave workspace out.",
        );
    };
    let workspaces = cx.need(LocateWorkspaces { paths })?;
    // A client can speak only for its own machine.
    let workspaces: Vec<_> = workspaces
        .into_iter()
        .map(|found| Workplace {
            root: found.root,
            ..own.clone()
        })
        .collect();
    for workspace in &workspaces {
        if cx.tx.tree(mission.id, workspace)?.is_none()
            && worktrees::lasting(cx, mission)?.len() >= MAX_WORKTREES
        {
            return Code::TooLarge.refuse(
                format!("A mission has at most {MAX_WORKTREES} worktrees."),
                "Use one of them again.",
            );
        }
        worktrees::begin(cx, mission, workspace)?;
    }
    Ok(workspaces)
}

impl Territory {
    /// Keeps it inside its parent's, from which it takes whatever it leaves open. `name` is its task's.
    pub fn under(mut self, parent: Option<&Task>, name: &str) -> Result<Self> {
        let scope = WriteScope::new(&self.writes, &self.patterns)?;
        if let Some(parent) = parent {
            parent.write_scope()?.require_contains(name, &scope)?;
            self.workspace = self.workspace.or(parent.workspace.clone());
            if scope.is_unrestricted() {
                self.writes = parent.writes.clone();
                self.patterns = parent.write_patterns.clone();
            }
        }
        // Even a task that may edit all of its workspace must stay out of the main tree.
        if self.workspace.is_some() && self.writes.is_empty() && self.patterns.is_empty() {
            self.writes.push(ProjectPath::root());
        }
        Ok(self)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Widen {
    pub task_id: TaskId,
    pub writes: Option<Vec<String>>,
    pub write_patterns: Option<Vec<String>>,
}

impl Operation for Widen {
    const NAME: &str = "task_set_writes";
    const ABOUT: &str = "Add to what a task below you may edit.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        authority::require_supervisor(cx, &mission, &task, "widen")?;
        task.require_live()?;
        let mut patterns = self.write_patterns.clone().unwrap_or_default();
        let prefixes = self.writes.clone().unwrap_or_default();
        if prefixes.is_empty() && patterns.is_empty() {
            return Code::InvalidArgument
                .refuse("There is nothing to add.", "Give writes or write_patterns.");
        }
        if task.write_scope()?.is_unrestricted() {
            return Code::InvalidState.refuse(
                format!("{} may edit any file already.", task.id),
                "Leave it as it is.",
            );
        }
        let mut writes = if prefixes.is_empty() {
            vec![]
        } else {
            cx.need(Locate {
                prefixes: vec![prefixes],
            })?
            .concat()
        };
        let added = WriteScope::new(&writes, &patterns)?;
        if let Some(parent) = task.parent {
            cx.tx
                .task(parent)?
                .write_scope()?
                .require_contains(&task.name, &added)?;
        }
        writes.retain(|path| !task.writes.contains(path));
        patterns.retain(|line| !task.write_patterns.contains(line));
        if writes.is_empty() && patterns.is_empty() {
            return Ok((&task).into());
        }
        cx.require_version(task.id, task.version)?;
        let listed = text::join(
            writes
                .iter()
                .map(ToString::to_string)
                .chain(patterns.clone()),
        );
        task.writes.extend(writes);
        task.write_patterns.extend(patterns);
        task.version += 1;
        cx.tx.save_task(&task)?;
        cx.log(&task, EventKind::WritesWidened, json!({ "text": listed }))?;
        Ok((&task).into())
    }
}
