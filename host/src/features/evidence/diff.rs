//! Reading what a task or a mission has changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Attempt, ChangeKind, ChangeSet, Code, Diff, Digest, ProjectPath, Result, Task, TaskChanges,
    TaskId, TaskOrMission, TreeRecord, Workplace, text,
};
use crate::engine::reply::{PAGE_BYTES, json_bytes};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::artifacts;
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, diffs, worktrees};
use crate::features::tasks::authority;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskDiff {
    task_id: TaskId,
    offset: Option<u64>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct DiffPage {
    text: String,
    size: u64,
    next_offset: Option<u64>,
}

impl Operation for TaskDiff {
    const NAME: &str = "task_diff";
    const ABOUT: &str = "Read what a task changed, as a diff. Pass next_offset for more.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = DiffPage;

    fn apply(&self, cx: &Context) -> Result<DiffPage, Abort> {
        let task = cx.tx.task(self.task_id)?;
        let record = cx.tx.task_changes(task.id)?;
        if attempts::tree_of(cx, &task)?.is_none() {
            return Code::NotFound.refuse(
                format!("hcx has no snapshots of {}.", task.id),
                "task_get lists any files that it named.",
            );
        }
        if let Some(cause) = failure_for(cx, &task)? {
            cx.warn(format!(
                "The latest snapshot failed, so more may have changed. {cause}"
            ));
        } else if task.state().is_held() || !record.has_current_diff() {
            cx.warn("This is as of its last submission or check.");
        }
        let Some(diff) = record.diff else {
            return Ok(DiffPage::default());
        };
        let offset = self.offset.unwrap_or(0);
        let (bytes, size) = artifacts::read_bytes(cx, diff.artifact, offset, PAGE_BYTES)?;
        let page = first_page(&bytes);
        let next_offset = Some(offset + page.len() as u64).filter(|&next| next < size);
        Ok(DiffPage {
            text: String::from_utf8_lossy(page).into(),
            size,
            next_offset,
        })
    }
}

/// The longest start of a diff that fits a reply, and that does not end inside a character. A diff may be in any encoding.
fn first_page(bytes: &[u8]) -> &[u8] {
    let mut end = bytes.len();
    loop {
        let page = &bytes[..end];
        let cut_character = page
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        if json_bytes(&String::from_utf8_lossy(page)) <= PAGE_BYTES {
            return if cut_character < end {
                &page[..end - cut_character]
            } else {
                page
            };
        }
        end = end * 7 / 8;
    }
}

/// Brings a task's or a mission's changes and diffs up to date.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Refresh {
    pub id: Option<TaskOrMission>,
}

impl Operation for Refresh {
    const NAME: &str = "changes_refresh";
    const ABOUT: &str = "Take a snapshot, and store the diffs that are out of date.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = serde_json::Value;

    fn apply(&self, cx: &Context) -> Result<Self::Reply, Abort> {
        let (mission, task) = authority::mission_and_any_task(cx, self.id)?;
        authority::require_admission(cx, &mission)?;
        for mut tree in cx.tx.trees(mission.id)? {
            if mission.is_open() && !(tree.is_copy && tree.present.is_empty()) {
                worktrees::observe(cx, &mut tree, Moment::Now)?;
                attempts::find_overwritten(
                    cx,
                    &tree,
                    &cx.tx.tasks_after(mission.id, None, u32::MAX)?,
                )?;
            }
            match &task {
                Some(task) => diffs::update_tasks(cx, &tree, std::slice::from_ref(task))?,
                None => diffs::update_tree(cx, &mut tree)?,
            }
        }
        Ok(serde_json::json!({}))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub id: Option<TaskOrMission>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Shown {
    pub id: TaskOrMission,
    /// Empty if no snapshots cover it.
    pub worktrees: Vec<TreeChanges>,
    /// For a task, what each of its attempts changed, oldest first.
    pub attempts: Option<Vec<AttemptChanges>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AttemptChanges {
    pub attempt: u32,
    #[serde(flatten)]
    pub changes: TreeChanges,
}

impl AttemptChanges {
    pub fn of_task(record: &TaskChanges) -> Vec<Self> {
        let describe = |it: &Attempt| Self {
            attempt: it.number,
            changes: TreeChanges::of(&it.workplace, &it.all_changes(), it.diff.as_ref()),
        };
        record.attempts.iter().map(describe).collect()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TreeChanges {
    pub root: String,
    pub files: Vec<FileRow>,
    /// The artifact that holds the diff.
    pub diff: Option<Digest>,
    /// Why the latest snapshot failed, if it did. More may then have changed.
    pub failure: Option<String>,
}

/// Why the latest snapshot failed, if the task may have made edits since the one before.
fn failure_for(cx: &Context, task: &Task) -> Result<Option<String>> {
    Ok(attempts::tree_of(cx, task)?
        .filter(|tree| tree.present.contains_key(&task.id))
        .and_then(|tree| tree.failure))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileRow {
    pub path: ProjectPath,
    pub kind: ChangeKind,
    pub uncertain: bool,
    /// The lines added and removed. Absent for a binary or a large file.
    pub lines: Option<(u32, u32)>,
}

impl TreeChanges {
    pub fn of(workplace: &Workplace, changes: &ChangeSet, diff: Option<&Diff>) -> Self {
        let diff = diff.filter(|diff| diff.of == changes.digest());
        let files = changes.iter().map(|(path, change)| FileRow {
            path: path.clone(),
            kind: change.kind(),
            uncertain: change.is_uncertain(),
            lines: diff.and_then(|diff| diff.lines.get(path).copied()),
        });
        Self {
            root: workplace.root.display().to_string(),
            files: files.collect(),
            diff: diff.map(|diff| diff.artifact),
            failure: None,
        }
    }

    pub fn of_mission(trees: &[TreeRecord]) -> Vec<Self> {
        let watched = trees.iter().filter(|tree| tree.has_snapshots());
        watched
            .map(|tree| Self {
                failure: tree.failure.clone(),
                ..Self::of(&tree.series.workplace, &tree.net(), tree.diff.as_ref())
            })
            .collect()
    }
}

impl Operation for Show {
    const NAME: &str = "changes_show";
    const ABOUT: &str = "The files that a task or a mission has changed.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Shown;

    fn apply(&self, cx: &Context) -> Result<Shown, Abort> {
        let (mission, task) = authority::mission_and_any_task(cx, self.id)?;
        let Some(task) = task else {
            return Ok(Shown {
                id: TaskOrMission::Mission(mission.id),
                worktrees: TreeChanges::of_mission(&worktrees::lasting(cx, &mission)?),
                attempts: None,
            });
        };
        let record = cx.tx.task_changes(task.id)?;
        if !record.in_main_tree.is_empty() {
            cx.warn(format!(
                "Also changed in the main tree meanwhile: {}.",
                text::some_of(record.in_main_tree.paths())
            ));
        }
        let failure = failure_for(cx, &task)?;
        let tree = attempts::tree_of(cx, &task)?;
        let attempts = tree.is_some().then(|| AttemptChanges::of_task(&record));
        let worktree = tree.map(|tree| TreeChanges {
            failure,
            ..TreeChanges::of(&tree.series.workplace, &record.net, record.diff.as_ref())
        });
        Ok(Shown {
            id: TaskOrMission::Task(task.id),
            worktrees: worktree.into_iter().collect(),
            attempts,
        })
    }
}
