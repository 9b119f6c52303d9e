//! The open connections. When there are too many, an idle one makes way, so that nobody can shut others out just by
//! connecting.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use tokio::sync::Notify;

/// Well above the requests that may be under way, so there is always an idle one to close.
const MAX_CONNECTIONS: usize = 1_000;

#[derive(Default)]
pub struct Connection {
    has_shown_token: AtomicBool,
    is_serving: AtomicBool,
    closing: Notify,
}

/// Keeps its connection from being closed for room, until it is dropped.
pub struct Serving(Arc<Connection>);

impl Connection {
    /// For a request whose token has been accepted.
    pub fn start_serving(self: Arc<Self>) -> Serving {
        self.has_shown_token.store(true, Relaxed);
        self.is_serving.store(true, Relaxed);
        Serving(self)
    }

    /// Returns when the connection has to make way.
    pub async fn evicted(&self) {
        self.closing.notified().await;
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.is_serving.store(false, Relaxed);
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Connections(Vec<Weak<Connection>>);

impl Connections {
    pub fn open(&mut self) -> Arc<Connection> {
        if self.0.len() >= MAX_CONNECTIONS {
            self.0.retain(|it| it.strong_count() > 0);
        }
        if self.0.len() >= MAX_CONNECTIONS {
            self.evict_one();
        }
        let connection = Arc::default();
        self.0.push(Arc::downgrade(&connection));
        connection
    }

    /// The oldest that never showed a token, or else the oldest that is between requests.
    fn evict_one(&mut self) {
        let open = self
            .0
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.upgrade()?)));
        let idle = open.filter(|(_, it)| !it.is_serving.load(Relaxed));
        if let Some((index, oldest)) = idle.min_by_key(|(_, it)| it.has_shown_token.load(Relaxed)) {
            oldest.closing.notify_one();
            self.0.remove(index);
        }
    }
}
