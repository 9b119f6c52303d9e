//! Bounds the requests under way and the memory that their bodies take, so that no token can crowd out the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;

use super::fair_queue::busy;
use super::refusal::refuse;
use crate::domain::{Code, Result, Token};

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

/// It keeps the present load of each token.
pub struct Admission {
    /// The most requests under way at once, counting those that queue or wait for mail.
    max_requests: usize,
    loads: Mutex<HashMap<String, Load>>,
}

/// One request's share of the load, which is given back when it is dropped.
struct Ticket<'a> {
    admission: &'a Admission,
    token: String,
    bytes: u64,
}

impl Admission {
    pub fn new(max_requests: usize) -> Self {
        Self {
            max_requests,
            loads: Mutex::default(),
        }
    }

    fn loads(&self) -> MutexGuard<'_, HashMap<String, Load>> {
        self.loads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refuses at once rather than queueing, so that a client can tell a busy server from one that is down.
    fn admit(&self, token: String) -> Result<Ticket<'_>> {
        let mut loads = self.loads();
        let all: usize = loads.values().map(|load| load.requests).sum();
        let own = loads.entry(token.clone()).or_default();
        if all >= self.max_requests
            || own.requests >= MAX_REQUESTS_PER_TOKEN.min(self.max_requests * 2 / 3)
        {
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
    /// Reads a body, and counts its bytes as they arrive. The length that its sender declares is
    /// not trusted.
    async fn read(&mut self, body: &mut BodyDataStream, limit: u64) -> Result<Bytes> {
        let too_large = || {
            Code::TooLarge.error(
                format!("The request is over {limit} bytes, or broke off."),
                "Send less at a time.",
            )
        };
        if HttpBody::size_hint(body).lower() > limit {
            return Err(too_large());
        }
        let read = async {
            let mut bytes = Vec::new();
            while let Some(piece) = body.next().await {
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

    /// Counts more of a body. One token may use half of the room, which is always enough for the
    /// largest request.
    fn grow_to(&mut self, bytes: u64, request_limit: u64) -> Result<()> {
        let more = bytes - self.bytes;
        let room = MAX_BODY_BYTES.max(2 * request_limit);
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

/// The state of the [`admit`] layer on one group of routes.
#[derive(Clone)]
pub struct Room {
    pub admission: Arc<Admission>,
    pub max_body_bytes: u64,
}

/// The layer that counts a request against its token's share, and reads its whole body within that.
pub async fn admit(State(room): State<Room>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let token = head
        .extensions
        .get::<Token>()
        .map(|token| token.name.to_string());
    let mut ticket = match room.admission.admit(token.unwrap_or_default()) {
        Ok(ticket) => ticket,
        Err(busy) => return refuse(body, busy).await,
    };
    let mut body = body.into_data_stream();
    match ticket.read(&mut body, room.max_body_bytes).await {
        Ok(bytes) => next.run(Request::from_parts(head, bytes.into())).await,
        Err(error) => refuse(Body::new(body), error).await,
    }
}
