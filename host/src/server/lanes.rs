//! Gathers the tool calls of one project that wait at the same time, so that one transaction can judge and count them all.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::oneshot;

use crate::domain::{Access, HostId, Result, Scope, ToolCall};
use crate::engine::Step;
use crate::protocol::{Body, Request};

const MAX_BATCH: usize = 64;
/// Judging more than this could keep the project's lock for too long.
const MAX_INPUT_BYTES: usize = 64 << 10;

/// Requests with the same key have the same scope, settings and policies.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane(Scope, Vec<Scope>, Option<HostId>);

impl Lane {
    /// None for a request that is to run by itself.
    pub fn of(request: &Request) -> Option<Self> {
        let is_small = |tool: &ToolCall| {
            tool.input
                .as_ref()
                .is_none_or(|input| input.json.len() <= MAX_INPUT_BYTES)
        };
        let is_tool_call = matches!(&request.body, Body::Hook(hook) if hook.event.tool_call().is_some_and(is_small) && hook.halting.is_none());
        let writes = request
            .token
            .as_ref()
            .is_some_and(|token| token.access != Access::ReadOnly);
        (is_tool_call && writes).then(|| {
            Self(
                request.scope.clone(),
                request.rule_scopes.clone(),
                request.caller.thread_info.host,
            )
        })
    }
}

/// A request comes back with its outcome, or with none if it is to run by itself after all.
pub type Answer = (Request, Option<Result<Step>>);

pub struct Waiting {
    pub request: Request,
    pub since: Instant,
    pub answer: oneshot::Sender<Answer>,
}

/// A lane exists for as long as a task serves it.
#[derive(Default)]
pub struct Lanes(Mutex<HashMap<Lane, VecDeque<Waiting>>>);

impl Lanes {
    fn all(&self) -> MutexGuard<'_, HashMap<Lane, VecDeque<Waiting>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Also returns whether the lane is new. The caller must then have it served.
    pub fn join(&self, lane: &Lane, request: Request) -> (oneshot::Receiver<Answer>, bool) {
        let (mut all, (answer, answered)) = (self.all(), oneshot::channel());
        let is_new = !all.contains_key(lane);
        all.entry(lane.clone()).or_default().push_back(Waiting {
            request,
            since: Instant::now(),
            answer,
        });
        (answered, is_new)
    }

    /// The oldest requests whose clients are still there. If there are none, the lane is closed.
    pub fn next_batch(&self, lane: &Lane) -> Option<Vec<Waiting>> {
        let mut all = self.all();
        let queue = all.get_mut(lane)?;
        queue.retain(|waiting| !waiting.answer.is_closed());
        if queue.is_empty() {
            all.remove(lane);
            return None;
        }
        Some(queue.drain(..queue.len().min(MAX_BATCH)).collect())
    }

    /// For those that a batch had no time for.
    pub fn put_back(&self, lane: &Lane, rest: impl DoubleEndedIterator<Item = Waiting>) {
        if let Some(queue) = self.all().get_mut(lane) {
            rest.rev().for_each(|waiting| queue.push_front(waiting));
        }
    }
}
