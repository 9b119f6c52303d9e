//! The person's answer to a task's question.

use crate::domain::text::clip;
use crate::domain::{Code, Result, State, Task, TaskId};
use crate::engine::Context;
use crate::features::tasks::views::TaskState;
use crate::features::tasks::{authority, lifecycle, notices};

/// The worker is given the whole answer. Those above it need only enough to decide what to do next.
const MAX_QUOTED_BYTES: usize = 500;

pub fn answer(cx: &Context, id: TaskId, text: &str) -> Result<TaskState> {
    let (mut task, mission) = authority::task_and_mission(cx, id)?;
    mission.require_open()?;
    cx.require_version(task.id, task.version)?;
    require_answerable(&task)?;
    if task.progress.is_answer_fresh {
        cx.warn("This replaces your earlier answer.");
    }
    lifecycle::answer(cx, &mut task, text.into())?;
    notices::tell_supervisors(cx, &mission, &task, &notice(cx, &task, text))?;
    Ok((&task).into())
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

fn notice(cx: &Context, task: &Task, answer: &str) -> String {
    let wake_tool = cx.conventions().wake_tool;
    let id = task.id;
    let answer = clip(answer, MAX_QUOTED_BYTES);
    match task.state() {
        State::Failed => format!("{id} has failed, and the user says: {answer}"),
        State::Blocked => {
            format!("Wake {id}'s agent with {wake_tool}. The user answered its question: {answer}")
        }
        State::Ready => format!("Spawn {id}. The user answered its question: {answer}"),
        _ => format!("The user answered {id}'s question: {answer}"),
    }
}
