//! The events in the life of an agent's thread, in hcx's own terms, and what hcx may answer.
//!
//! The client decodes them from Codex's hook payloads, so nothing beside the ledger knows those formats.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::shell::Place;
use crate::domain::{Digest, Halt, HostId, Spawn, TaskId, ThreadId, TokenName, secrets};

/// The most context that a hook gives a model. Codex cuts the middle out of anything much longer.
pub const MAX_CONTEXT_BYTES: usize = 7_900;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookEvent {
    pub host: HostId,
    /// The id of the session's root thread.
    pub session: ThreadId,
    pub thread: ThreadId,
    pub turn: Option<String>,
    /// The thread's own transcript. An ephemeral session keeps none.
    pub transcript: Option<PathBuf>,
    pub kind: HookKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    SessionStart(StartReason),
    /// A prompt to the root thread, which normally comes from the person.
    RootPrompt,
    /// A prompt to a child. Under Codex's first multi-agent protocol, it opens with the id of the child's task.
    ChildPrompt {
        task: Option<TaskId>,
    },
    ChildStart,
    /// The thread is about to send a model request. Codex waits for the hook, and ignores its answer.
    BeforeRequest,
    BeforeTool(Box<ToolCall>),
    /// Codex has accepted a spawn.
    AfterSpawn(SpawnRequest),
    /// A wait for children has ended.
    AfterWait,
    Compacted,
    /// The thread wants to end its turn.
    Stop {
        /// Whether its previous attempt in this turn was refused.
        was_refused: bool,
    },
    SessionEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartReason {
    New,
    Resume,
    Compaction,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool's name in Codex, which is what a `tool` policy is shown.
    pub name: String,
    /// The same for two deliveries of one call. None where Codex gave the call no id.
    pub fingerprint: Option<CallFingerprint>,
    pub action: ToolAction,
    pub execution: Execution,
    /// A team's client leaves this out unless one of the team's own policies reads it.
    pub input: Option<ToolInput>,
    /// The call as the transcript will show it, from a host that writes that only after the hook has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwritten: Option<crate::domain::PendingCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallFingerprint(pub u32);

impl From<Digest> for CallFingerprint {
    fn from(Digest([a, b, c, d, ..]): Digest) -> Self {
        Self(u32::from_le_bytes([a, b, c, d]))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolInput {
    /// The call's arguments, as JSON text.
    pub json: String,
    /// The command line of a shell call.
    pub command: Option<String>,
    /// Where the call runs. Codex 0.148 gives only the thread's own folder.
    pub folder: Option<String>,
    /// For a shell call, what its paths are relative to.
    pub place: Option<Place>,
    /// What it would delete, with a folder, and no snapshot holds.
    #[serde(default)]
    pub unsaved: Vec<String>,
    /// Whether a secret has been taken out.
    #[serde(default)]
    pub is_redacted: bool,
}

impl ToolInput {
    pub fn redacted(self) -> Self {
        let json = secrets::redacted_tool_input(&self.json);
        let command = self.command.as_deref().map(secrets::redacted_command);
        Self {
            is_redacted: json.contains(secrets::REDACTED),
            json,
            command,
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolAction {
    /// A call to one of hcx's own tools.
    Own {
        tool: String,
    },
    Spawn(SpawnRequest),
    /// Starts another turn in a child.
    Wake {
        target: Option<ChildRef>,
    },
    Wait,
    /// Interrupts, closes or lists children.
    Oversee,
    /// Any other tool: the shell, a patch, another MCP server's.
    Work {
        /// The files that a patch edits: from the project root, or absolute if outside it.
        edits: Vec<String>,
    },
}

/// How a call relates to what really runs, which decides whether it is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Execution {
    Normal,
    /// The patch inside a shell call that has already been judged and counted.
    PartOfEarlierCall,
    /// Codex only wants the verdict, and nothing will run.
    DryRun,
}

/// What a model asked for in a spawn. The message is not here, since it is usually encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpawnRequest {
    pub task: Option<TaskId>,
    /// Present once Codex has accepted the spawn.
    #[serde(default)]
    pub fingerprint: Option<CallFingerprint>,
    /// The argument that should open with the task's id, for a refusal to name.
    pub task_argument: String,
    pub name: Option<String>,
    pub profile: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// How a parent names one of its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildRef {
    /// By the name that it was spawned under, which opens with its task's id.
    Name {
        task: TaskId,
        name: String,
    },
    Thread(ThreadId),
}

/// A change to a call's arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    /// Completes a spawn with all that its task needs.
    Spawn {
        task: TaskId,
        spawn: Spawn,
        /// Present where the child's brief must travel in its prompt.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        brief: Option<String>,
    },
    /// Sends a command or a patch to the private copy at this path.
    IntoCopy(std::path::PathBuf),
    /// Brings the timeout of a wait into this range.
    Wait { min_ms: u64, max_ms: u64 },
}

/// What Codex is to do about an event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookVerdict {
    /// Why the tool call or the stop is refused.
    pub refusal: Option<String>,
    pub rewrite: Option<Rewrite>,
    /// Shown to the model.
    pub context: Vec<String>,
    /// Shown to the person, which costs no tokens.
    pub notices: Vec<String>,
    pub halt: Option<Halt>,
}

impl HookVerdict {
    pub fn refuse(reason: impl ToString) -> Self {
        Self {
            refusal: Some(reason.to_string()),
            ..Self::default()
        }
    }

    /// Joins the verdicts of two ledgers on one event. A refusal or a halt from either stands.
    pub fn and(mut self, other: Self) -> Self {
        self.refusal = self.refusal.or(other.refusal);
        self.rewrite = self.rewrite.or(other.rewrite);
        self.halt = self.halt.or(other.halt);
        self.context.extend(other.context);
        self.notices.extend(other.notices);
        self
    }

    /// Whether it leaves everything as it would be without hcx.
    pub fn is_empty(&self) -> bool {
        let Self {
            refusal,
            rewrite,
            context,
            notices,
            halt,
        } = self;
        refusal.is_none()
            && rewrite.is_none()
            && context.is_empty()
            && notices.is_empty()
            && halt.is_none()
    }

    pub fn with_context(context: impl IntoIterator<Item = String>) -> Self {
        Self {
            context: context.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl HookEvent {
    pub fn is_root(&self) -> bool {
        self.thread == self.session
    }

    pub fn tool_call(&self) -> Option<&ToolCall> {
        match &self.kind {
            HookKind::BeforeTool(call) => Some(call),
            _ => None,
        }
    }

    pub fn calls_own_tool(&self, name: &str) -> bool {
        self.tool_call()
            .is_some_and(|call| matches!(&call.action, ToolAction::Own { tool } if tool == name))
    }

    /// Puts its threads in a token's namespace.
    pub fn place_under(&mut self, token: &TokenName) {
        self.session = self.session.under(token);
        self.thread = self.thread.under(token);
    }
}

impl ToolAction {
    /// Whether it sets another agent to work.
    pub fn delegates(&self) -> bool {
        matches!(self, Self::Spawn(_) | Self::Wake { .. })
    }

    /// Whether a `tool` policy is asked about it.
    pub fn meets_tool_gate(&self) -> bool {
        matches!(self, Self::Work { .. } | Self::Wait | Self::Oversee)
    }

    pub fn edits(&self) -> &[String] {
        match self {
            Self::Work { edits } => edits,
            _ => &[],
        }
    }
}
