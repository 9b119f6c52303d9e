//! What a mission makes of an event before anything is written.

use super::judgement::Judgement;
use crate::domain::{Error, HookEvent, HookKind, HookVerdict, Result, Rewrite};
use crate::protocol::{HookAnswer, HookCall};

/// How far a snapshot can settle an event.
pub enum Plan {
    /// This is the answer, and there is nothing to write.
    Settled(Box<HookAnswer>),
    /// A tool call has been judged, and remains to be counted.
    Judged(Box<Judgement>),
    /// It can be decided only under the write lock.
    Deferred,
}

impl Default for Plan {
    fn default() -> Self {
        Self::Settled(Box::default())
    }
}

impl Plan {
    pub fn needs_write(&self) -> bool {
        !matches!(self, Self::Settled(_))
    }

    pub fn has_allowed_work(&self) -> bool {
        matches!(self, Self::Judged(judgement) if judgement.has_allowed_work())
    }

    /// Whether [`record`] charges the caller's own responses, along with its call.
    pub fn charges_the_caller(&self, event: &HookEvent) -> bool {
        matches!(self, Self::Judged(judgement) if !judgement.is_repeat)
            && event
                .tool_call()
                .is_some_and(|tool| !tool.action.delegates())
    }

    /// Such policies must be compiled before the lock is taken.
    pub fn asks_policies_under_the_lock(&self, event: &HookEvent) -> bool {
        match self {
            Self::Settled(_) => false,
            Self::Judged(_) => event
                .tool_call()
                .is_some_and(|tool| tool.action.delegates()),
            Self::Deferred => matches!(
                event.kind,
                HookKind::BeforeTool(_)
                    | HookKind::ChildPrompt { .. }
                    | HookKind::ChildStart
                    | HookKind::Stop { .. }
            ),
        }
    }

    /// The answer when nothing was written. It is `failure` itself where there is no verdict without the write.
    pub fn without_record(&self, hook: &HookCall, failure: Option<Error>) -> Result<HookAnswer> {
        let is_prompt = matches!(hook.event.kind, HookKind::RootPrompt);
        match (self, failure) {
            (_, Some(error)) if is_prompt => Ok(HookAnswer {
                faults: vec![("Recording the prompt".into(), error.code)],
                ..HookAnswer::default()
            }),
            (Self::Settled(answer), _) => Ok(HookAnswer::clone(answer)),
            // The client keeps the count.
            (Self::Judged(judgement), failure)
                if !self.asks_policies_under_the_lock(&hook.event) =>
            {
                Ok(HookAnswer {
                    unrecorded: failure.filter(Error::is_fault),
                    limits: judgement.limits(),
                    ..judgement
                        .refusal
                        .as_ref()
                        .map_or_else(
                            || HookVerdict {
                                rewrite: judgement.copy.clone().map(Rewrite::IntoCopy),
                                ..HookVerdict::default()
                            },
                            HookVerdict::refuse,
                        )
                        .into()
                })
            }
            (_, failure) => failure.map_or_else(|| Ok(HookAnswer::default()), Err),
        }
    }
}
