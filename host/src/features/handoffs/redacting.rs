//! Keeps secrets out of handoffs and contracts. They are redacted when they are written, and again when they are read, since
//! the first release stored them whole.

use crate::domain::{Contract, Handoff, HandoffNotes};
use crate::engine::Context;

const WARNING: &str = "What looked like a secret is left out, as [redacted].";

pub fn notes(cx: &Context, mut notes: HandoffNotes) -> HandoffNotes {
    if notes.redact() {
        cx.warn(WARNING);
    }
    notes
}

pub fn handoff(cx: &Context, handoff: Handoff) -> Handoff {
    Handoff {
        notes: notes(cx, handoff.notes),
        ..handoff
    }
}

pub fn contract(cx: &Context, mut contract: Contract) -> Contract {
    if contract.redact() {
        cx.warn(WARNING);
    }
    contract
}

pub fn contracts(cx: &Context, contracts: Vec<Contract>) -> Vec<Contract> {
    contracts.into_iter().map(|it| contract(cx, it)).collect()
}
