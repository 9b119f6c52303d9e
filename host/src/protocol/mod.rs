//! What passes between a client, on the agent's machine, and the engine, beside the ledger.
//!
//! In team mode these types cross HTTP as JSON, so a release that changes them also changes [`RPC_PATH`].

mod effects;
mod exchange;
mod hook;
pub mod queries;
mod request;

pub use effects::ClientEffect;
pub use exchange::{
    ClientSide, MAX_WARNING_BYTES, NoMachine, add_late_failure, advance, send_until_done,
};
pub use hook::{Halting, HookAnswer, HookCall, Prompt, ServerRules, ThreadLimits, UncountedCall};
pub use request::{Body, Outcome, RPC_PATH, Request};
