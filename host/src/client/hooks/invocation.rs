//! One run of the hook.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::codex::HookInput;
use crate::domain::{HookEvent, HookKind, ToolAction};
use crate::protocol::Halting;

pub const USUAL_DEADLINE: Duration = Duration::from_secs(8);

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
    /// None for an event that hcx ignores. `process_dir` is the directory in which Codex started the hook.
    pub fn of(input: HookInput, process_dir: &Path) -> Option<Self> {
        let mut event = input.event()?;
        if let HookKind::BeforeTool(tool) = &mut event.kind
            && let ToolAction::Work { edits } = &mut tool.action
        {
            // They are placed in the project once that has been found.
            let paths = input.edited_paths();
            *edits = paths
                .iter()
                .map(|path| path.to_string_lossy().into())
                .collect();
        }
        Some(Self {
            halting: None,
            thread_dir: input.thread_dir(process_dir).to_owned(),
            input,
            event,
        })
    }

    /// How long the hook has to decide. Each time is well inside that event's timeout in
    /// `hooks.json`.
    pub fn deadline(&self) -> Duration {
        match self.event.kind {
            // A person is waiting.
            HookKind::RootPrompt => Duration::from_secs(1),
            HookKind::SessionEnd => Duration::from_secs(2),
            _ => USUAL_DEADLINE,
        }
    }
}
