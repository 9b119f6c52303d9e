//! Makes a write safe to send twice. Its reply is stored under the caller's `request_id`, in the same transaction.

use serde_json::{Value, json};

use super::context::Context;
use crate::domain::{Code, Digest, Result};
use crate::store::damaged;

pub struct Receipt {
    request_id: String,
    /// The digest of the operation's name and arguments, which tells a repeat from a reuse of the id.
    request: Digest,
}

impl Receipt {
    pub fn new(request_id: String, operation: &str, arguments: &Value) -> Self {
        Self {
            request_id,
            request: Digest::of_json(json!([operation, arguments])),
        }
    }

    /// The stored reply, if this request has been applied before.
    pub fn replay(&self, cx: &Context) -> Result<Option<Value>> {
        let Some((request, stored)) = cx.tx.receipt(&cx.caller.id, &self.request_id)? else {
            return Ok(None);
        };
        if request != self.request {
            return Code::IdempotencyConflict.refuse(
                format!(
                    "request_id {:?} was used for another request.",
                    self.request_id
                ),
                "Use a new one.",
            );
        }
        // A client that never got the reply never applied its effects either, so they are sent again.
        let (reply, effects) = serde_json::from_value(stored).map_err(damaged)?;
        cx.pending.effects.replace(effects);
        Ok(Some(reply))
    }

    pub fn save(&self, cx: &Context, reply: &Value) -> Result<()> {
        let stored = json!([reply, *cx.pending.effects.borrow()]);
        cx.tx.save_receipt(
            &cx.caller.id,
            &self.request_id,
            self.request,
            &stored,
            cx.now,
        )
    }
}
