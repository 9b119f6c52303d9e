//! Serves a lane: judges and counts its waiting tool calls in one transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Gateway, HOOK_QUEUE_TIME};
use crate::domain::Result;
use crate::engine::Step;
use crate::features::catalogue::CATALOGUE;
use crate::mcp::blocking;
use crate::os::panics::catch_panic;
use crate::protocol::Request;
use crate::server::lanes::{Lane, Waiting};

/// A batch holds its project's lock. If it cannot have that soon, its hooks are judged one by one, which needs none.
const BATCH_TIMEOUT: Duration = Duration::from_millis(400);
const BATCH_TIME: Duration = Duration::from_millis(100);
/// Once hooks come faster than they are committed, the next batch gathers for this long. A lone hook never waits.
const GATHERING_TIME: Duration = Duration::from_millis(30);

impl Gateway {
    pub(super) async fn serve(self: Arc<Self>, lane: Lane) {
        while let Some(batch) = self.lanes.next_batch(&lane) {
            // A request that is dropped is told that the server is busy.
            let Ok(turn) = self.hooks.take_any().await else {
                continue;
            };
            let (gateway, own) = (self.clone(), lane.clone());
            let answered = blocking(move || {
                let _turn = turn;
                Ok(gateway.answer_together(&own, batch))
            });
            if answered.await.is_ok_and(|count| count > 1) {
                tokio::time::sleep(GATHERING_TIME).await;
            }
        }
    }

    /// Returns how many were committed together.
    fn answer_together(&self, lane: &Lane, mut batch: Vec<Waiting>) -> usize {
        batch.retain(|waiting| waiting.since.elapsed() < HOOK_QUEUE_TIME);
        let (requests, waiters): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .map(|it| (it.request, (it.since, it.answer)))
            .unzip();
        let steps = catch_panic(|| self.step_together(&requests)).unwrap_or_else(|error| {
            tracing::debug!("a batch is left to run one by one: {error}");
            vec![]
        });
        let (count, mut steps) = (steps.len(), steps.into_iter());
        let mut batch = requests
            .into_iter()
            .zip(waiters)
            .map(|(request, (since, answer))| Waiting {
                request,
                since,
                answer,
            });
        for waiting in batch
            .by_ref()
            .take(if count == 0 { usize::MAX } else { count })
        {
            _ = waiting.answer.send((waiting.request, steps.next()));
        }
        self.lanes.put_back(lane, batch);
        count
    }

    /// It answers none where a team's own component is in force, since that may be too slow to ask under the lock.
    fn step_together(&self, requests: &[Request]) -> Result<Vec<Result<Step>>> {
        let Some(first) = requests.first() else {
            return Ok(vec![]);
        };
        self.with_service(first, BATCH_TIMEOUT, |service| {
            if !service
                .settings
                .policies
                .iter()
                .all(|spec| spec.is_built_in() && !spec.compiling)
            {
                return Ok(vec![]);
            }
            service.policies.load_all();
            CATALOGUE.step_together(service, requests, Instant::now() + BATCH_TIME)
        })
    }
}
