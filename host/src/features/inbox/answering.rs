//! The person's answer to a task's question.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::codex_tools::WAKE;
use crate::domain::text::clip;
use crate::domain::{Code, Result, State, Task, TaskId, Text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::tasks::views::TaskState;
use crate::features::tasks::{authority, lifecycle, notices};

/// The worker is given the whole answer. Those above it need only enough to decide what to do next.
const MAX_QUOTED_BYTES: usize = 500;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub task_id: TaskId,
    pub text: Text,
}

impl Operation for Answer {
    const NAME: &str = "task_answer";
    const ABOUT: &str = "Answer a task's question, or say what to do about its failure.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("answer a question");
    type Reply = TaskState;

    fn apply(&self, cx: &Context) -> Result<TaskState, Abort> {
        let (mut task, mission) = authority::task_and_mission(cx, self.task_id)?;
        mission.require_open()?;
        cx.require_version(task.id, task.version)?;
        require_answerable(&task)?;
        if task.progress.is_answer_fresh {
            cx.warn("This replaces your earlier answer.");
        }
        lifecycle::answer(cx, &mut task, self.text.0.clone())?;
        notices::tell_supervisors(cx, &mission, &task, &notice(&task, &self.text.0))?;
        Ok((&task).into())
    }
}

fn require_answerable(task: &Task) -> Result<()> {
    let is_worked_on = task.state().is_held() || task.state() == State::Ready;
    if task.state() == State::Failed
        || is_worked_on
            && (task.progress.questions.open().is_some() || task.progress.is_answer_fresh)
    {
        return Ok(());
    }
    Code::InvalidState.refuse(
        format!("{} is {}, and has no open question.", task.id, task.state()),
        "`hcx inbox` lists what waits for you.",
    )
}

fn notice(task: &Task, answer: &str) -> String {
    let id = task.id;
    let answer = clip(answer, MAX_QUOTED_BYTES);
    match task.state() {
        State::Failed => format!("{id} has failed, and the user says: {answer}"),
        State::Blocked => {
            format!("Wake {id}'s agent with {WAKE}. The user answered its question: {answer}")
        }
        State::Ready => format!("Spawn {id}. The user answered its question: {answer}"),
        _ => format!("The user answered {id}'s question: {answer}"),
    }
}
