//! One run of the hook.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::config::Project;
use crate::domain::{HookEvent, HookKind, ToolAction};
use crate::hosts::{self, Host, Payload};
use crate::protocol::Halting;

pub const USUAL_DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Invocation {
    /// Present when the hook asks again, while it halts its thread.
    pub halting: Option<Halting>,
    pub payload: Arc<dyn Payload>,
    /// The files that its call edits are not placed in the project yet.
    pub event: HookEvent,
    pub thread_dir: PathBuf,
}

impl Invocation {
    /// None for an event that hcx ignores. `process_dir` is the directory in which the host started the hook.
    pub fn of(payload: Box<dyn Payload>, process_dir: &Path) -> Option<Self> {
        Some(Self {
            halting: None,
            event: payload.event()?,
            thread_dir: payload.thread_dir().unwrap_or(process_dir).into(),
            payload: payload.into(),
        })
    }

    /// The request that this event leads to, where no hook of its own announces that.
    pub fn next_request(&self) -> Option<Self> {
        let event = HookEvent {
            kind: HookKind::BeforeRequest,
            ..self.event.clone()
        };
        (self.payload.precedes_request() && !matches!(self.event.kind, HookKind::BeforeRequest))
            .then(|| Self {
                event,
                ..self.clone()
            })
    }

    pub fn host(&self) -> &'static dyn Host {
        hosts::of(self.event.host)
    }

    /// How long the hook has to decide. Each time is well inside the timeout that the event is installed with.
    pub fn deadline(&self) -> Duration {
        match self.event.kind {
            // A person is waiting.
            HookKind::RootPrompt => Duration::from_secs(1),
            HookKind::SessionEnd => Duration::from_secs(2),
            _ => USUAL_DEADLINE,
        }
    }
}

/// Gives a patch's paths from the project's root, or in full if they lie outside it.
pub(super) fn place_edits(event: &mut HookEvent, project: &Project) {
    if let HookKind::BeforeTool(tool) = &mut event.kind
        && let ToolAction::Work { edits } = &mut tool.action
    {
        for path in edits {
            *path = match project.locate(path) {
                Ok(inside) => inside.as_str().into(),
                Err(_) => project.cwd.join(&path).display().to_string(),
            };
        }
    }
}
