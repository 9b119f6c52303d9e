//! The one way in which the person settles what waits for them, from a command or from the dashboard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{questions, seen, verdicts};
use crate::domain::{ApprovalState, Code, ItemId, Text};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};
use crate::features::approvals::answers;
use crate::features::missions::writes::Widen;
use crate::features::tasks::views::TaskState;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Approve,
    Reject,
    Answer,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settle {
    pub id: ItemId,
    pub verb: Verb,
    /// The answer, the reason for a rejection, or any notes on an approval.
    pub text: Option<Text>,
    /// For a result: changed files to accept as they are, even protected ones.
    #[serde(default)]
    pub accept: Vec<String>,
    /// The item's `seen`, as the person was shown it. The call is refused if that has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<crate::domain::Digest>,
    /// For an answer: paths to add to the task's `writes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// For a request: let it through every time that its task makes it. With no task, that holds for its thread.
    #[serde(default)]
    pub for_task: bool,
    /// For a request: refuse unless it is one that the caller may then remember in the user's settings.
    #[serde(default)]
    pub always: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Settled {
    Task(TaskState),
    Request(answers::Decided),
}

impl Operation for Settle {
    const NAME: &str = "inbox_settle";
    const ABOUT: &str = "Approve or reject a result or a request, or answer a question.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::OperatorWrites("settle what waits in the inbox");
    type Reply = Settled;

    fn kind(&self) -> OperationKind {
        match (self.id, self.verb) {
            (ItemId::Task(_), Verb::Approve | Verb::Reject) => Self::KIND,
            _ => OperationKind::Write,
        }
    }

    fn apply(&self, cx: &Context) -> Result<Settled, Abort> {
        let is_request = matches!(self.id, ItemId::Request(_));
        if self.for_task && !is_request || !self.accept.is_empty() && is_request {
            return Code::InvalidArgument.refuse(
                "--accept is for a task's result, and --for-task is for a request.",
                "Leave the other out.",
            );
        }
        let may_be_remembered = || match self.id {
            ItemId::Request(id) => Ok(cx.tx.approval(id)?.is_none_or(|it| it.exact.is_some())),
            ItemId::Task(_) => Ok::<_, Abort>(false),
        };
        if self.always && !may_be_remembered()? {
            return Code::Forbidden.refuse("--always is only for a command that your own rules, or the project's, have asked about.", "Approve it without --always.");
        }
        let shown = match self.id {
            ItemId::Request(id) => cx
                .tx
                .approval(id)?
                .map(|it| (id.to_string(), seen::of_request(&it))),
            ItemId::Task(id) => Some((id.to_string(), seen::of_task(cx, &cx.tx.task(id)?)?)),
        };
        shown.map_or(Ok(()), |(id, now)| seen::require(cx, self.seen, id, now))?;
        let text = self.text.as_ref().map(|text| text.0.as_str());
        let required = || {
            text.ok_or_else(|| {
                Code::InvalidArgument.error(
                    "There is no text.",
                    "Say something that an agent can act on.",
                )
            })
        };
        Ok(match (self.id, self.verb) {
            (ItemId::Task(id), Verb::Approve) => {
                Settled::Task(verdicts::approve(cx, id, text, &self.accept, self.seen)?)
            }
            (ItemId::Task(id), Verb::Reject) => {
                Settled::Task(verdicts::reject(cx, id, required()?)?)
            }
            (ItemId::Task(task_id), Verb::Answer) if !self.allow.is_empty() => {
                Widen {
                    task_id,
                    writes: Some(self.allow.clone()),
                    write_patterns: None,
                }
                .apply(cx)?;
                let writes = crate::domain::text::join(cx.tx.task(task_id)?.writes);
                Settled::Task(questions::answer(
                    cx,
                    task_id,
                    format!("{} You may now edit {writes}.", text.unwrap_or_default()).trim_start(),
                )?)
            }
            (ItemId::Task(id), Verb::Answer) => {
                Settled::Task(questions::answer(cx, id, required()?)?)
            }
            (ItemId::Request(id), Verb::Approve) => Settled::Request(answers::decide(
                cx,
                id,
                ApprovalState::Approved,
                self.for_task,
                text,
            )?),
            (ItemId::Request(id), Verb::Reject) => Settled::Request(answers::decide(
                cx,
                id,
                ApprovalState::Rejected,
                false,
                Some(required()?),
            )?),
            (ItemId::Request(id), Verb::Answer) => {
                return Code::InvalidArgument.refuse(
                    format!("{id} is a request, not a question."),
                    "Approve it or reject it.",
                );
            }
        })
    }
}
