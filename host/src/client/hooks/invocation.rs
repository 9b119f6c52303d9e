//! One run of the hook.

use std::path::PathBuf;
use std::time::Duration;

use crate::codex::HookInput;
use crate::domain::{HookEvent, HookKind};
use crate::protocol::Halting;

/// One run of the hook.
#[derive(Clone)]
pub struct Invocation {
    /// Present when the hook asks again, while it halts its thread.
    pub halting: Option<Halting>,
    pub input: HookInput,
    pub event: HookEvent,
    pub thread_dir: PathBuf,
}

impl Invocation {
    /// How long the hook has to decide. Each time is well inside that event's timeout in
    /// `hooks.json`.
    pub fn deadline(&self) -> Duration {
        Duration::from_millis(match self.event.kind {
            // A person is waiting.
            HookKind::RootPrompt => 1_000,
            HookKind::SessionEnd => 2_000,
            _ => 8_000,
        })
    }
}
