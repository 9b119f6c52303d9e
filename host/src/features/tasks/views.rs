//! How tasks are shown. Every reply and brief is built from these, so they cannot disagree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lifecycle;
use crate::conventions::SpawnArguments;
use crate::domain::text::clip;
use crate::domain::{
    AgentId, BudgetPatch, Candidate, Digest, Duty, Evidence, Limits, MissionId, ProjectPath,
    Question, Rejection, Result, Review, Risk, Spawn, State, SubmittedFile, Task, TaskId,
};
use crate::engine::Context;
use crate::engine::reply::listed;
use crate::features::changes;
use crate::features::changes::views::{ChangeDetails, MAX_FILES_IN_A_BRIEF};

const MAX_NOTE_BYTES: usize = 240;
/// A parent must be able to answer a question, or pass it on, from a list alone.
const MAX_QUESTION_BYTES: usize = 1_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskState {
    pub task_id: TaskId,
    pub state: State,
    pub version: u32,
}

impl From<&Task> for TaskState {
    fn from(task: &Task) -> Self {
        Self {
            task_id: task.id,
            state: task.state(),
            version: task.version,
        }
    }
}

/// A task's state, and what it needs before it can move on.
#[derive(Serialize, JsonSchema)]
pub struct TaskOutlook {
    #[serde(flatten)]
    pub task: TaskState,
    pub waiting_for: Option<Vec<Awaited>>,
    pub spawn: Option<SpawnArguments>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Awaited {
    pub task_id: TaskId,
    pub state: State,
}

/// One task, as a line in a list.
#[derive(Serialize, JsonSchema)]
pub struct Line {
    #[serde(flatten)]
    pub outlook: TaskOutlook,
    name: String,
    role: String,
    parent_task_id: Option<TaskId>,
    holder: Option<AgentId>,
    /// The task's result, or why it is stuck or was sent back.
    note: Option<String>,
    /// True while a policy has left its result to the person.
    awaits_user: Option<bool>,
    /// Its latest question, with the person's answer if there is one.
    #[serde(flatten)]
    question: Option<Question>,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskHead {
    #[serde(flatten)]
    outlook: TaskOutlook,
    mission_id: MissionId,
    parent_task_id: Option<TaskId>,
    name: String,
    role: String,
    risk: Risk,
    attempt: u32,
    max_attempts: u32,
    holder: Option<AgentId>,
    model: String,
    effort: String,
    /// These two are present only if the task's latest worker ran on something other than what was
    /// asked for.
    actual_model: Option<String>,
    actual_effort: Option<String>,
    reason: Option<String>,
    superseded_by: Option<TaskId>,
}

/// All that a worker or reviewer needs to know.
#[derive(Serialize, JsonSchema)]
pub struct TaskDetails {
    objective: String,
    done_criteria: Option<Vec<String>>,
    checks: Option<Vec<String>>,
    writes: Option<Vec<ProjectPath>>,
    write_patterns: Option<Vec<String>>,
    workspace: Option<String>,
    inputs: Option<Vec<Digest>>,
    budget: Option<BudgetPatch>,
    /// Its workers' questions with the person's answers, newest first.
    questions: Option<Vec<Question>>,
    rejections: Option<Vec<Rejection>>,
    dependencies: Option<Vec<Outcome>>,
    children: Option<Vec<Outcome>>,
    candidate: Option<Submitted>,
    #[serde(flatten)]
    changes: ChangeDetails,
    evidence: Option<Evidence>,
    checked: Option<Review>,
    verified: Option<Review>,
}

#[derive(Serialize, JsonSchema)]
struct Submitted {
    producer: AgentId,
    summary: String,
    files: Option<Vec<SubmittedFile>>,
    artifacts: Option<Vec<Digest>>,
    unresolved: Option<Vec<String>>,
    changed_files: bool,
    /// False if no snapshots cover this result, so that hcx knows only the files that its producer named.
    snapshots: bool,
}

/// What became of a dependency or a child.
#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    task_id: TaskId,
    name: String,
    state: State,
    summary: Option<String>,
    files: Option<Vec<ProjectPath>>,
    artifacts: Option<Vec<Digest>>,
    unresolved: Option<Vec<String>>,
    spawn: Option<SpawnArguments>,
    #[serde(flatten)]
    question: Option<Question>,
}

impl From<Candidate> for Submitted {
    fn from(it: Candidate) -> Self {
        let files = listed(it.files);
        let artifacts = listed(it.artifacts);
        let unresolved = listed(it.unresolved);
        Self {
            producer: it.producer,
            summary: it.summary,
            files,
            artifacts,
            unresolved,
            changed_files: it.changed_files,
            snapshots: it.has_snapshots,
        }
    }
}

pub fn budget_if_any(limits: Limits) -> Option<BudgetPatch> {
    Some(BudgetPatch::from(limits)).filter(|budget| !budget.is_empty())
}

pub fn note_on(task: &Task) -> Option<String> {
    let progress = &task.progress;
    let result = progress
        .candidate
        .as_ref()
        .map(|candidate| candidate.summary.clone());
    let rejection = progress
        .rejections
        .last()
        .map(|rejection| format!("Rejected: {}", rejection.notes));
    let note = match task.state() {
        State::Failed => progress
            .reason
            .iter()
            .cloned()
            .chain(rejection)
            .reduce(|a, b| format!("{a} {b}")),
        _ => progress.reason.clone().or(result).or(rejection),
    };
    note.map(|note| clip(&note, MAX_NOTE_BYTES))
}

/// The task's latest question, for as long as its parent has something to do about it.
fn latest_question(task: &Task) -> Option<Question> {
    let questions = &task.progress.questions;
    let is_current = matches!(task.state(), State::Blocked | State::Ready)
        || task.state() == State::Failed && questions.has_instruction();
    let last = questions.0.last().filter(|_| is_current)?;
    let clipped = |text: &Option<String>| text.as_ref().map(|text| clip(text, MAX_QUESTION_BYTES));
    Some(Question {
        question: clipped(&last.question),
        answer: clipped(&last.answer),
    })
}

/// The arguments with which a parent must spawn the task's worker or reviewer.
pub fn spawn_for(cx: &Context, task: &Task, duty: Duty) -> Result<Spawn> {
    Ok(match duty {
        Duty::Work => Spawn::new(task, duty, task.model.clone(), task.effort.clone()),
        Duty::Review => {
            let role = cx.settings.role(task.role_for(duty))?;
            Spawn::new(task, duty, role.model(), role.lowest_effort())
        }
    })
}

/// The name that the task's next agent would have.
pub fn needed_name(cx: &Context, task: &Task) -> Result<Option<String>> {
    task.needed_duty()
        .map(|duty| Ok(spawn_for(cx, task, duty)?.name))
        .transpose()
}

/// The spawn for the agent that the task needs now. None if it needs no agent.
pub fn needed_spawn(cx: &Context, task: &Task) -> Result<Option<SpawnArguments>> {
    task.needed_duty()
        .map(|duty| Ok(cx.conventions().spawn_arguments(spawn_for(cx, task, duty)?)))
        .transpose()
}

pub fn outlook(cx: &Context, task: &Task) -> Result<TaskOutlook> {
    let awaited = if task.state() == State::Pending {
        lifecycle::awaited_by(cx, task)?
    } else {
        vec![]
    };
    let waiting_for = listed(awaited.iter().map(|it| Awaited {
        task_id: it.id,
        state: it.state(),
    }));
    Ok(TaskOutlook {
        task: task.into(),
        waiting_for,
        spawn: needed_spawn(cx, task)?,
    })
}

pub fn line(cx: &Context, task: &Task) -> Result<Line> {
    Ok(Line {
        outlook: outlook(cx, task)?,
        name: task.name.clone(),
        role: task.role.clone(),
        parent_task_id: task.parent,
        holder: task.holder().cloned(),
        note: note_on(task),
        awaits_user: task.awaits_operator().then_some(true),
        question: latest_question(task),
    })
}

/// The model and effort of its latest worker, each only where it is not what the task asked for.
pub fn actual_model_and_effort(
    cx: &Context,
    task: &Task,
) -> Result<(Option<String>, Option<String>)> {
    let worker = task.worker().or(task
        .progress
        .candidate
        .as_ref()
        .map(|candidate| &candidate.producer));
    let seen = worker
        .map(|id| cx.tx.agent(id))
        .transpose()?
        .map(|agent| agent.seen)
        .unwrap_or_default();
    Ok((
        seen.model.filter(|model| *model != task.model),
        seen.effort.filter(|effort| *effort != task.effort),
    ))
}

pub fn head(cx: &Context, task: &Task) -> Result<TaskHead> {
    let (actual_model, actual_effort) = actual_model_and_effort(cx, task)?;
    Ok(TaskHead {
        outlook: outlook(cx, task)?,
        mission_id: task.mission,
        parent_task_id: task.parent,
        name: task.name.clone(),
        role: task.role.clone(),
        risk: task.risk,
        attempt: task.attempt(),
        max_attempts: task.max_attempts,
        holder: task.holder().cloned(),
        model: task.model.clone(),
        effort: task.effort.clone(),
        actual_model,
        actual_effort,
        reason: task.progress.reason.clone(),
        superseded_by: task.progress.superseded_by,
    })
}

pub fn details(cx: &Context, task: &Task) -> Result<TaskDetails> {
    details_up_to(cx, task, MAX_FILES_IN_A_BRIEF)
}

pub fn details_up_to(cx: &Context, task: &Task, max_files: usize) -> Result<TaskDetails> {
    let outcomes = |tasks: Vec<Task>| {
        tasks
            .into_iter()
            .map(|it| outcome(cx, it))
            .collect::<Result<Vec<_>>>()
            .map(listed)
    };
    let dependencies = task
        .depends_on
        .iter()
        .map(|&id| cx.tx.task(id))
        .collect::<Result<_>>()?;
    let children = cx.tx.children(task.mission, Some(task.id))?;
    let task = task.clone();
    Ok(TaskDetails {
        objective: task.objective,
        done_criteria: listed(task.done_criteria),
        checks: listed(task.checks),
        writes: listed(task.writes),
        write_patterns: listed(task.write_patterns),
        workspace: task.workspace.map(|it| it.root.display().to_string()),
        changes: changes::views::details(&cx.tx.task_changes(task.id)?, max_files),
        inputs: listed(task.inputs),
        budget: budget_if_any(task.account.limit),
        // The newest comes first in both, since a list that has to be cut loses its end.
        questions: listed(task.progress.questions.0.into_iter().rev()),
        rejections: listed(task.progress.rejections.into_iter().rev()),
        dependencies: outcomes(dependencies)?,
        children: outcomes(children)?,
        candidate: task.progress.candidate.map(Submitted::from),
        evidence: task.progress.evidence,
        checked: task.progress.checked,
        verified: task.progress.verified,
    })
}

fn outcome(cx: &Context, task: Task) -> Result<Outcome> {
    let spawn = needed_spawn(cx, &task)?;
    let state = task.state();
    let note = note_on(&task);
    let question = latest_question(&task);
    let named = task
        .progress
        .candidate
        .as_ref()
        .map_or(0, |it| it.files.len());
    let files = listed(
        changes::views::files_of_result(cx, &task)?
            .into_iter()
            .take(named.max(MAX_FILES_IN_A_BRIEF)),
    );
    let (summary, artifacts, unresolved) = match task.progress.candidate {
        Some(it) => (Some(it.summary), it.artifacts, it.unresolved),
        None => (note, vec![], vec![]),
    };
    let artifacts = listed(artifacts);
    Ok(Outcome {
        task_id: task.id,
        name: task.name,
        state,
        summary,
        files,
        artifacts,
        unresolved: listed(unresolved),
        spawn,
        question,
    })
}
