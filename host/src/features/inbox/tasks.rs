//! The questions, results and failures that no agent will deal with.

use super::items::{Item, ItemKind};
use crate::domain::{AgentId, Digest, Mission, Result, State, Task};
use crate::engine::Context;
use crate::engine::reply::listed;
use crate::features::evidence::change_gate;

pub fn item(cx: &Context, mission: &Mission, task: &Task) -> Result<Option<Item>> {
    let item = if let Some(question) = task.open_question() {
        has_reached_the_top(cx, task)?.then(|| of_question(task, question))
    } else if task.state() == State::Failed && !task.progress.questions.has_instruction() {
        has_reached_the_top(cx, task)?
            .then(|| of_failure(cx, mission, task))
            .transpose()?
    } else if task.awaits_operator() || is_unattended_result(cx, mission, task) {
        Some(of_result(cx, task)?)
    } else {
        None
    };
    let seen = item
        .is_some()
        .then(|| super::seen::of_task(cx, task))
        .transpose()?;
    Ok(item.map(|item| Item {
        seen,
        id: Some(task.id.to_string()),
        mission_id: Some(task.mission),
        task_id: Some(task.id),
        version: Some(task.version),
        ..item
    }))
}

/// While a task above it has a worker, that worker deals with it or asks a question of its own. Once that task has
/// been handed in, it has been dealt with.
fn has_reached_the_top(cx: &Context, task: &Task) -> Result<bool> {
    let ancestors = cx.tx.ancestors(task)?;
    Ok(ancestors
        .iter()
        .all(|ancestor| ancestor.state() == State::Ready && ancestor.open_question().is_none()))
}

/// Whether a result waits for a verdict that the director, for now, will not give.
fn is_unattended_result(cx: &Context, mission: &Mission, task: &Task) -> bool {
    let is_gone = mission
        .active_at
        .is_none_or(|at| cx.now.seconds_since(at) >= cx.environment.default_lease_seconds.into());
    let is_unattended =
        mission.director == AgentId::Operator || mission.is_director_idle || is_gone;
    task.state().awaits_review()
        && task.holder().is_none()
        && task.standing_approval().is_none()
        && is_unattended
}

fn of_question(task: &Task, question: &str) -> Item {
    let id = task.id;
    let key = format!(
        "question {id} {} {}",
        task.progress.questions.0.len(),
        Digest::of(question)
    );
    Item {
        text: Some(question.into()),
        ..Item::new(
            ItemKind::Question,
            key,
            format!("{id} {} has a question", task.name),
            format!("hcx answer {id} TEXT"),
        )
    }
}

fn of_failure(cx: &Context, mission: &Mission, task: &Task) -> Result<Item> {
    let can_close = mission
        .require_complete(&cx.tx.count_by_state(mission.id)?, true)
        .is_ok();
    let id = task.id;
    let rejection = task.progress.rejections.last().map(|last| &last.notes);
    let causes: Vec<_> = task
        .progress
        .reason
        .iter()
        .chain(rejection)
        .map(String::as_str)
        .collect();
    Ok(Item {
        text: Some(causes.join("\n")),
        other_command: can_close
            .then(|| format!("hcx mission close {} --accept-failed", task.mission)),
        ..Item::new(
            ItemKind::Failed,
            format!("failed {id}"),
            format!("{id} {} has failed", task.name),
            format!("hcx answer {id} WHAT_TO_DO"),
        )
    })
}

fn of_result(cx: &Context, task: &Task) -> Result<Item> {
    let id = task.id;
    let protected = change_gate::protected_changes(cx, task)?;
    let mut command = format!("hcx approve {id}");
    // A file's name can hold anything but a NUL, which is the one thing that cannot be quoted.
    for path in protected
        .iter()
        .filter_map(|path| shlex::try_quote(path).ok())
    {
        command += &format!(" --accept={path}");
    }
    let failure = task
        .failed_check()
        .map(|run| format!("Check {} failed.", run.name));
    let denial = task.denial().map(|denial| denial.message.clone());
    let key = format!("result {id} {}", task.progress.rejections.len());
    Ok(Item {
        text: task
            .progress
            .candidate
            .as_ref()
            .map(|it| it.summary.clone()),
        reason: denial
            .into_iter()
            .chain(failure)
            .reduce(|first, second| format!("{first} {second}")),
        protected: listed(protected),
        other_command: Some(format!("hcx reject {id} REASON")),
        ..Item::new(
            ItemKind::Result,
            key,
            format!("{id} {} waits for your verdict", task.name),
            command,
        )
    })
}
