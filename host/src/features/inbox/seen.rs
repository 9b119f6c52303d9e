//! Ties the person's decision to what they were shown. A task's own version will not do: it moves when a reviewer looks at the same
//! result, and stays when a file of that result is edited.

use serde_json::json;

use crate::domain::{Approval, Code, Digest, Result, Task};
use crate::engine::{CommitMode, Context};

pub fn of_request(approval: &Approval) -> Digest {
    Digest::of_json(json!([approval.request, approval.state]))
}

pub fn of_task(cx: &Context, task: &Task) -> Result<Digest> {
    let progress = &task.progress;
    let result = match &progress.candidate {
        Some(candidate) => {
            let changes = cx.tx.task_changes(task.id)?;
            json!([
                candidate.request,
                changes.net.digest(),
                changes.in_main_tree.digest()
            ])
        }
        None => json!([task.open_question(), progress.questions.0.len()]),
    };
    Ok(Digest::of_json(json!([
        task.attempt(),
        progress.rejections.len(),
        result
    ])))
}

/// Passes if the caller has not said what they saw. A refusal keeps any snapshot, so that they can be shown what is new.
pub fn require(
    cx: &Context,
    seen: Option<Digest>,
    id: impl std::fmt::Display,
    now: Digest,
) -> Result<()> {
    if seen.is_none_or(|seen| seen == now) {
        return Ok(());
    }
    cx.set_commit_mode(CommitMode::Always);
    Code::Conflict.refuse(
        format!("{id} has changed since you saw it, or someone else has settled it."),
        "Your decision was not applied. Look at it again.",
    )
}
