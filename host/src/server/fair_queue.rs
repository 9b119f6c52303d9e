//! Decides which requests run now, so that a token or a project with much to do does not keep the others waiting.
//!
//! A request passes four queues in order, each first come, first served: that of its token in its project, of its
//! project, of its token, and of the whole server. Each lets only a few through at a time. However many requests one
//! token has waiting, only those few can be ahead of another's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::{Code, Error, Result};

/// A token with this many requests waiting or running has its next one refused at once.
const MAX_QUEUED_PER_TOKEN: usize = 256;

pub fn busy() -> Error {
    Code::Busy.error("The server is busy.", "Nothing was written. Try again.")
}

/// A queue's token and project. Where one is absent, the queue is for any.
type Key = (Option<String>, Option<String>);

pub struct Turns {
    /// How many requests run at once. Each holds a thread and a connection to the ledger.
    at_once: usize,
    /// A request that has waited this long is refused, while its client is still there to hear why.
    max_wait: Duration,
    queues: Mutex<HashMap<Key, Weak<Semaphore>>>,
}

/// The right to run, until it is dropped.
pub struct Turn {
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Turns {
    pub fn new(at_once: usize, max_wait: Duration) -> Self {
        Self {
            at_once,
            max_wait,
            queues: Mutex::default(),
        }
    }

    pub async fn take(&self, token: &str, project: &str) -> Result<Turn> {
        let [token, project] = [token, project].map(|name| Some(name.to_owned()));
        let of_token = self.queue((token.clone(), None), self.at_once * 3 / 4);
        // Each request holds one reference to each of its queues, whether it waits or runs.
        if Arc::strong_count(&of_token) > MAX_QUEUED_PER_TOKEN {
            return Err(busy());
        }
        // A project's writers take turns at one lock, so more of them at once would gain little.
        let of_both = self.queue((token, project.clone()), self.at_once / 2);
        let of_project = self.queue((None, project), self.at_once / 2);
        self.pass([
            of_both,
            of_project,
            of_token,
            self.queue((None, None), self.at_once),
        ])
        .await
    }

    /// For work that is done for nobody in particular.
    pub async fn take_any(&self) -> Result<Turn> {
        self.pass([self.queue((None, None), self.at_once)]).await
    }

    async fn pass(&self, queues: impl IntoIterator<Item = Arc<Semaphore>>) -> Result<Turn> {
        let passing = async {
            let mut permits = Vec::new();
            for queue in queues {
                permits.push(queue.acquire_owned().await.map_err(|_| busy())?);
            }
            Ok(Turn { _permits: permits })
        };
        tokio::time::timeout(self.max_wait, passing)
            .await
            .map_err(|_| busy())?
    }

    /// A queue lasts as long as a request is in it.
    fn queue(&self, key: Key, at_once: usize) -> Arc<Semaphore> {
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(queue) = queues.get(&key).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let queue = Arc::new(Semaphore::new(at_once));
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_is_shed_at_once_and_keeps_nobody_else_waiting() {
        let turns = Turns::new(8, Duration::from_secs(60));
        let mut running = Vec::new();
        let mut waiting = Vec::new();
        for _ in 0..MAX_QUEUED_PER_TOKEN {
            let mut request = Box::pin(turns.take("flood", "app"));
            match request.as_mut().now_or_never() {
                Some(turn) => running.push(turn.unwrap()),
                None => waiting.push(request),
            }
            // Tokio makes a task that has done much yield, which here would look like waiting.
            tokio::task::yield_now().await;
        }
        assert_eq!(running.len(), 4);
        assert_eq!(turns.take("flood", "app").await.err(), Some(busy()));
        assert!(turns.take("quiet", "other").now_or_never().unwrap().is_ok());

        // In the flooded project, another token is next.
        let mut neighbour = Box::pin(turns.take("quiet", "app"));
        assert!(neighbour.as_mut().now_or_never().is_none());
        running.pop();
        assert!(waiting[0].as_mut().now_or_never().is_none());
        assert!(neighbour.now_or_never().unwrap().is_ok());
    }

    #[tokio::test]
    async fn a_request_that_waits_too_long_is_refused() {
        let turns = Turns::new(1, Duration::from_millis(10));
        let _running = turns.take_any().await.unwrap();
        assert_eq!(turns.take_any().await.err(), Some(busy()));
    }
}
