//! What the agent's machine does once a request has been committed.
//!
//! An effect returns nothing, so unlike a query it cannot change the outcome. Effects are stored in receipts, which
//! is why their names never change.

use serde::{Deserialize, Serialize};

use crate::domain::{BusName, Citation, ProcessId, Scope, Series, ThreadId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ClientEffect {
    /// Binds the project to its present scope, so that a later change of remote or folder name loses nothing.
    PinScope {},
    /// Binds the project to another scope, or with None removes its binding.
    Rebind { scope: Option<Scope> },
    /// Tells the session's hooks that it is in a mission.
    Join { session: ThreadId },
    /// Tells the thread's hooks that it has a name on the bus.
    ListenForMail { thread: ThreadId },
    /// Notes that the thread has seen these memories, so that they are not recalled for it again.
    NoteShown {
        thread: ThreadId,
        citations: Vec<Citation>,
    },
    /// Tells a worktree's snapshots that this mission takes no more.
    EndLease { series: Series },
    /// Deletes a task's private copy of a worktree.
    RemoveCopy { copy: crate::domain::Workplace },
    /// Ends a worker's process.
    Terminate {
        process: ProcessId,
        /// If present, the client also waits until this worker's Codex has gone.
        turn_of: Option<BusName>,
    },
}
