//! Bounds the requests under way and the memory that their bodies take, so that no token can crowd out the others.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};

use crate::domain::{Code, Error, Result};

/// Each may hold one of the runtime's 512 threads for blocking work.
const MAX_REQUESTS: usize = 480;
const MAX_REQUESTS_PER_TOKEN: usize = 320;
const MAX_BODY_BYTES: u64 = 256 << 20;
/// The start of each body is not counted, so that an ordinary hook gets through while uploads fill the room.
const FREE_BODY_BYTES: u64 = 64 << 10;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
struct Load {
    requests: usize,
    bytes: u64,
}

/// The load by token.
#[derive(Default)]
pub struct Admission(Mutex<HashMap<String, Load>>);

/// One request's share of the load, which is given back when it is dropped.
pub struct Ticket<'a> {
    admission: &'a Admission,
    token: String,
    bytes: u64,
}

fn busy() -> Error {
    Code::Busy.error("The server is busy.", "Nothing was written. Try again.")
}

impl Admission {
    fn loads(&self) -> MutexGuard<'_, HashMap<String, Load>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses at once rather than queueing, so that a client can tell a busy server from one that is down.
    pub fn admit(&self, token: String) -> Result<Ticket<'_>> {
        let mut loads = self.loads();
        let all: usize = loads.values().map(|load| load.requests).sum();
        let own = loads.entry(token.clone()).or_default();
        if all >= MAX_REQUESTS || own.requests >= MAX_REQUESTS_PER_TOKEN {
            return Err(busy());
        }
        own.requests += 1;
        Ok(Ticket {
            admission: self,
            token,
            bytes: 0,
        })
    }
}

impl Ticket<'_> {
    /// Takes room for a body as it arrives, and not by what its sender says or leaves unsaid.
    pub async fn read(&mut self, body: &mut Body, limit: u64) -> Result<Bytes> {
        let too_large = || {
            Code::TooLarge.error(
                format!("The request is over {limit} bytes, or broke off."),
                "Send less at a time.",
            )
        };
        if body.size_hint().lower() > limit {
            return Err(too_large());
        }
        let read = async {
            let mut bytes = Vec::new();
            while let Some(piece) = next_piece(body).await {
                bytes.extend_from_slice(&piece.map_err(|_| too_large())?);
                if bytes.len() as u64 > limit {
                    return Err(too_large());
                }
                self.grow_to((bytes.len() as u64).saturating_sub(FREE_BODY_BYTES), limit)?;
            }
            Ok(bytes.into())
        };
        let late = |_| Code::Busy.refuse("The request did not arrive in time.", "Try again.");
        tokio::time::timeout(UPLOAD_TIMEOUT, read)
            .await
            .unwrap_or_else(late)
    }

    /// One token gets half of the room, which is always enough for the largest request.
    fn grow_to(&mut self, bytes: u64, request_limit: u64) -> Result<()> {
        let (more, room) = (bytes - self.bytes, MAX_BODY_BYTES.max(2 * request_limit));
        let mut loads = self.admission.loads();
        let all: u64 = loads.values().map(|load| load.bytes).sum();
        let own = loads.entry(self.token.clone()).or_default();
        if more > 0 && (all + more > room || own.bytes + more > room / 2) {
            return Err(busy());
        }
        own.bytes += more;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if let Some(own) = self.admission.loads().get_mut(&self.token) {
            own.requests -= 1;
            own.bytes -= self.bytes;
        }
    }
}

async fn next_piece(body: &mut Body) -> Option<Result<Bytes, axum::Error>> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Reads and drops what is left of a refused request. A client that is cut off while it sends never sees the refusal,
/// and takes the server for one that is down.
pub async fn discard(mut body: Body) {
    const MAX_BYTES: u64 = 128 << 20;
    const TIMEOUT: Duration = Duration::from_secs(3);
    if body.size_hint().lower() <= MAX_BYTES {
        _ = tokio::time::timeout(TIMEOUT, async {
            while let Some(Ok(_)) = next_piece(&mut body).await {}
        })
        .await;
    }
}
