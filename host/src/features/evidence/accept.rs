//! Accepting changes that a review would otherwise deny, such as the person's own edits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::closing_checks;
use crate::domain::{
    Acceptance, Acceptances, ChangeSet, Code, EventKind, Mission, ProjectPath, Result, Subject,
    Task, TaskOrMission, TreeRecord, text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::changes::worktrees::Moment;
use crate::features::changes::{attempts, worktrees};
use crate::features::tasks::{authority, notices};

fn named(cx: &Context, changes: &ChangeSet, tree: &TreeRecord, paths: &[String]) -> Acceptances {
    let chosen = tree.named(changes, paths);
    let chosen = chosen.iter();
    chosen
        .map(|(path, change)| {
            (
                path.clone(),
                Acceptance {
                    version: change.after.clone(),
                    by: cx.caller.id.clone(),
                },
            )
        })
        .collect()
}

/// Returns the files that were accepted.
pub fn accept_for_task(
    cx: &Context,
    mission: &Mission,
    task: &Task,
    paths: &[String],
) -> Result<Vec<ProjectPath>> {
    if paths.is_empty() {
        return Ok(vec![]);
    }
    authority::require_supervisor(cx, mission, task, "accept a change for")?;
    let mut record = cx.tx.task_changes(task.id)?;
    let mut files = Vec::new();
    let own_tree = attempts::tree_of(cx, task)?;
    let wiped = own_tree
        .as_ref()
        .map(|tree| record.wiped_out(tree))
        .unwrap_or_default();
    let own_changes = ChangeSet::sum([
        &record.net.filtered(|path, _| wiped.get(path).is_none()),
        &wiped,
    ]);
    for (tree, changes) in [
        (own_tree, &own_changes),
        (attempts::main_tree_of(cx, task)?, &record.in_main_tree),
    ] {
        let Some(mut tree) = tree else { continue };
        let accepted = named(cx, changes, &tree, paths);
        files.extend(accepted.keys().cloned());
        if cx.is_operator() {
            tree.accepted.extend(accepted.clone());
            cx.tx.save_tree(&tree)?;
        }
        record.accepted.extend(accepted);
    }
    cx.tx.save_task_changes(task.id, &record)?;
    log(cx, task.into(), &files)?;
    Ok(files)
}

fn log(cx: &Context, subject: Subject, files: &[ProjectPath]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    cx.log(
        subject,
        EventKind::ChangesAccepted,
        json!({ "text": text::some_of(files), "paths": files }),
    )
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Accept {
    pub id: TaskOrMission,
    pub paths: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub accepted: Vec<ProjectPath>,
}

impl Operation for Accept {
    const NAME: &str = "changes_accept";
    const ABOUT: &str = "Accept changed files as they are now, even protected ones.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("accept a protected change");
    type Reply = Accepted;

    fn apply(&self, cx: &Context) -> Result<Accepted, Abort> {
        let mut accepted = Vec::new();
        match self.id {
            TaskOrMission::Task(id) => {
                let (mut task, mission) = authority::task_and_mission(cx, id)?;
                attempts::observe(cx, &task, Moment::Now)?;
                attempts::find_overwritten_of(cx, &task)?;
                accepted = accept_for_task(cx, &mission, &task, &self.paths)?;
                let candidate = task.progress.candidate.as_mut();
                if candidate.and_then(|it| it.denial.take()).is_some() {
                    cx.tx.save_task(&task)?;
                    let notice = format!(
                        "The user accepted {id}'s change to {}. Judge it again.",
                        text::some_of(&accepted)
                    );
                    notices::tell_supervisors(cx, &mission, &task, &notice)?;
                }
            }
            TaskOrMission::Mission(id) => {
                cx.tx.mission(id)?.require_open()?;
                for mut tree in cx.tx.trees(id)? {
                    worktrees::observe(cx, &mut tree, Moment::Now)?;
                    let tasks = cx.tx.tasks_after(id, None, u32::MAX)?;
                    attempts::find_overwritten(cx, &tree, &tasks)?;
                    let wiped = closing_checks::wiped_out(cx, &tree, &tasks)?;
                    let mut named = named(cx, &tree.net(), &tree, &self.paths);
                    named.extend(self::named(cx, &wiped, &tree, &self.paths));
                    accepted.extend(named.keys().cloned());
                    tree.accepted.extend(named);
                    cx.tx.save_tree(&tree)?;
                }
                log(cx, id.into(), &accepted)?;
            }
        }
        if accepted.is_empty() {
            let message = format!(
                "{} has changed nothing at {}.",
                self.id,
                text::some_of(&self.paths)
            );
            return Code::NotFound.refuse(
                message,
                format!("`hcx diff {} --stat` lists its files.", self.id),
            );
        }
        Ok(Accepted { accepted })
    }
}
