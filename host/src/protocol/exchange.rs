//! Takes a request to its end: it is sent, its queries are answered, and its effects are applied.

use serde_json::{Value, json};

use super::effects::ClientEffect;
use super::queries::{ClientQuery, needs_machine};
use super::request::{Outcome, Request};
use crate::domain::text::clip;
use crate::domain::{Code, Error, Result};

/// Closing a mission needs the most queries: four for each of its worktrees. More than this means that an operation's
/// subject keeps changing.
const MAX_QUERIES: usize = 100;
pub const MAX_WARNING_BYTES: usize = 500;

/// The caller's end of an exchange.
pub trait ClientSide {
    /// Returns the query's `Answer` as JSON.
    fn answer(&self, query: &ClientQuery) -> Result<Value>;
    fn apply(&self, effect: &ClientEffect) -> Result<()>;
}

/// Stands in for the machine of a caller that reaches a team's server with no hcx of its own.
pub struct NoMachine;

impl ClientSide for NoMachine {
    fn answer(&self, query: &ClientQuery) -> Result<Value> {
        query.erased().json_without_machine()
    }

    fn apply(&self, effect: &ClientEffect) -> Result<()> {
        match effect {
            ClientEffect::Rebind { .. } => Err(needs_machine(
                "This needs files or processes on your machine",
            )),
            _ => Ok(()),
        }
    }
}

/// Sends the request until it is done, and returns its reply.
///
/// A request whose caller has given up goes no further than its next query. That keeps a poll from claiming mail that
/// nobody would see.
pub fn send_until_done<E: From<Error>>(
    mut request: Request,
    client: &dyn ClientSide,
    is_abandoned: &dyn Fn() -> bool,
    send: impl Fn(&Request) -> Result<Outcome, E>,
) -> Result<Value, E> {
    loop {
        let outcome = send(&request)?;
        if let Some(reply) = advance(&mut request, outcome, client, is_abandoned)? {
            return Ok(reply);
        }
    }
}

/// Acts on one outcome of a request. Returns the reply, or None if the request is to be sent again.
pub fn advance(
    request: &mut Request,
    outcome: Outcome,
    client: &dyn ClientSide,
    is_abandoned: &dyn Fn() -> bool,
) -> Result<Option<Value>> {
    let query = match outcome {
        Outcome::Done { reply, effects } => {
            return apply_effects(reply, &effects, client).map(Some);
        }
        Outcome::Needs(query) => *query,
    };
    request.answers.insert(&query, client.answer(&query)?);
    request.queries += 1;
    if is_abandoned() {
        return Code::InvalidState.refuse("The call was cancelled.", "Nothing was written.");
    }
    if request.queries >= MAX_QUERIES {
        return Code::Busy.refuse(
            "The task kept changing during this call.",
            "Nothing was written. Try again.",
        );
    }
    Ok(None)
}

/// The request has been committed by now, so an effect that fails becomes a warning in its reply. The exception is
/// `Rebind`, which is all that its request does.
fn apply_effects(
    mut reply: Value,
    effects: &[ClientEffect],
    client: &dyn ClientSide,
) -> Result<Value> {
    for effect in effects {
        match client.apply(effect) {
            // Binding a workstream changes nothing in the ledger, so without this effect it has failed.
            Err(error) if matches!(effect, ClientEffect::Rebind { .. }) => return Err(error),
            Err(error) => add_late_failure(&mut reply, &error),
            Ok(()) => {}
        }
    }
    Ok(reply)
}

/// Tells the caller of a step that failed after its write was committed.
pub fn add_late_failure(reply: &mut Value, error: &Error) {
    let warning = clip(
        &format!("This is done, but a later step failed. {error}"),
        MAX_WARNING_BYTES,
    );
    match &mut reply["warnings"] {
        Value::Array(warnings) => warnings.push(warning.into()),
        absent => *absent = json!([warning]),
    }
}
