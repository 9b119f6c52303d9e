//! Claude Code's hook payloads, and its answers.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{guard, notes, program, transcript};
use crate::config::{Environment, Home};
use crate::conventions::CLAUDE;
use crate::domain::text::clip;
use crate::domain::{
    Caller, ChildRef, Code, Digest, Error, Execution, HookEvent, HookKind, HookVerdict, HostId,
    MAX_CONTEXT_BYTES, Result, Rewrite, Sandbox, SpawnRequest, StartReason, ThreadId, ThreadInfo,
    ToolAction, ToolCall, ToolInput, task_named_in,
};
use crate::hosts::Payload;
use crate::hosts::redirect::Redirect;

const MAX_EVENT_BYTES: u64 = 64 << 20;
const MAX_ARGUMENT_BYTES: usize = 400;
const SHELL_TOOLS: [&str; 3] = ["Bash", "Monitor", "PowerShell"];
const EDIT_TOOLS: [&str; 4] = ["Write", "Edit", "MultiEdit", "NotebookEdit"];
const PATH_KEYS: [&str; 3] = ["file_path", "notebook_path", "path"];

#[derive(Deserialize)]
pub struct HookInput {
    hook_event_name: String,
    session_id: ThreadId,
    agent_id: Option<ThreadId>,
    agent_type: Option<String>,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    prompt_id: Option<String>,
    prompt: Option<String>,
    source: Option<String>,
    model: Option<String>,
    permission_mode: Option<String>,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    tool_use_id: Option<String>,

    #[serde(default)]
    stop_hook_active: bool,
    #[serde(default)]
    background_tasks: Vec<Value>,
    #[serde(skip)]
    turn: Option<String>,
    #[serde(skip)]
    project_folder: Option<PathBuf>,
}

impl HookInput {
    pub fn read(stdin: &mut dyn Read) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Code::InvalidArgument.error(
                format!("That is no hook event of Claude Code's: {cause}."),
                "`hcx hook` is for a host to run.",
            )
        };
        let mut bytes = Vec::new();
        stdin
            .take(MAX_EVENT_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|cause| refuse(&cause))?;
        let input: Self = serde_json::from_slice(&without_lone_surrogates(bytes))
            .map_err(|cause| refuse(&cause))?;
        let turn = if input.is_persons_prompt() {
            None
        } else {
            notes::turn(&input.session_id)
        };
        Ok(Self {
            turn: turn.or(input.prompt_id.clone()),
            project_folder: program::project_folder(),
            ..input
        })
    }

    fn thread(&self) -> &ThreadId {
        self.agent_id.as_ref().unwrap_or(&self.session_id)
    }

    fn is_persons_prompt(&self) -> bool {
        self.hook_event_name == "UserPromptSubmit"
            && self.agent_id.is_none()
            && !self
                .prompt
                .as_ref()
                .is_some_and(|text| text.starts_with("<task-notification>"))
    }

    /// The payload names the root's, also in a child.
    fn transcript(&self) -> Option<PathBuf> {
        let root = self.transcript_path.as_ref()?;
        Some(
            self.agent_id
                .as_ref()
                .map_or(root.clone(), |child| transcript::of_child(root, child)),
        )
    }

    fn given(&self, key: &str) -> Option<&str> {
        self.tool_input[key]
            .as_str()
            .filter(|text| !text.is_empty())
    }

    fn path(&self) -> Option<(&'static str, PathBuf)> {
        PATH_KEYS.into_iter().find_map(|key| {
            Some((
                key,
                self.cwd.clone().unwrap_or_default().join(self.given(key)?),
            ))
        })
    }

    fn edited(&self) -> Option<PathBuf> {
        self.path()
            .filter(|_| EDIT_TOOLS.contains(&self.tool_name.as_str()))
            .map(|(_, path)| path)
    }

    fn action(&self) -> ToolAction {
        let given = |key| self.given(key).map(|text| clip(text, MAX_ARGUMENT_BYTES));
        match self.tool_name.as_str() {
            name if let Some(tool) = name.strip_prefix(CLAUDE.own_prefix) => {
                ToolAction::Own { tool: tool.into() }
            }
            "Agent" | "Task" | "Workflow" => ToolAction::Spawn(SpawnRequest {
                task: ["description", "prompt"]
                    .into_iter()
                    .find_map(|key| task_named_in(self.given(key)?)),
                fingerprint: self
                    .fingerprint()
                    .filter(|_| self.hook_event_name == "PostToolUse"),
                task_argument: "description".into(),
                name: given("description"),
                profile: given("subagent_type"),
                model: given("model"),
                effort: given("effort"),
            }),
            "SendMessage" => ToolAction::Wake {
                target: self
                    .given("to")
                    .and_then(|id| id.parse().ok())
                    .map(ChildRef::Thread),
            },
            "TaskStop" | "ListAgents" => ToolAction::Oversee,
            // It only loads the definitions of tools, which may be hcx's own.
            "ToolSearch" => ToolAction::Own {
                tool: String::new(),
            },
            _ => ToolAction::Work {
                edits: Vec::from_iter(self.edited().map(|path| path.to_string_lossy().into())),
            },
        }
    }

    fn fingerprint(&self) -> Option<crate::domain::CallFingerprint> {
        self.tool_use_id.as_ref().map(|id| Digest::of(id).into())
    }

    fn kind(&self) -> Option<HookKind> {
        let is_child = self.agent_id.is_some();
        Some(match self.hook_event_name.as_str() {
            // After a compaction, this gives a child its brief again.
            "SessionStart" if is_child => HookKind::ChildStart,
            "SessionStart" => HookKind::SessionStart(match self.source.as_deref() {
                Some("resume" | "fork") => StartReason::Resume,
                Some("compact") => StartReason::Compaction,
                _ => StartReason::New,
            }),
            "UserPromptSubmit" if self.is_persons_prompt() => HookKind::RootPrompt,
            "UserPromptSubmit" | "PostToolBatch" => HookKind::BeforeRequest,
            "PreToolUse" | "PreSkillShellCommand" => HookKind::BeforeTool(Box::new(ToolCall {
                name: self.tool_name.clone(),
                fingerprint: self.fingerprint(),
                action: self.action(),
                execution: Execution::Normal,
                input: None,
                unwritten: self.tool_use_id.as_ref().map(|id| {
                    transcript::pending_call(
                        id,
                        &self.tool_name,
                        &self.tool_input,
                        Some(crate::os::clock::now()),
                    )
                }),
            })),
            "PostToolUse" => match self.action() {
                ToolAction::Spawn(request) => HookKind::AfterSpawn(request),
                _ => return None,
            },
            // Nothing tells whose child a new one is until this hook has ended. Its first call will.
            "SubagentStart" => {
                transcript::origin(&self.transcript()?).map(|_| HookKind::ChildStart)?
            }
            "PostCompact" => HookKind::Compacted,
            // A compaction ends as if it were a child with no type.
            "SubagentStop" if self.agent_type.as_deref() == Some("") => return None,
            "Stop" | "SubagentStop" => HookKind::Stop {
                was_refused: self.stop_hook_active,
            },
            "SessionEnd" => HookKind::SessionEnd,
            _ => return None,
        })
    }

    fn rewritten(&self, rewrite: &Rewrite) -> Option<Value> {
        let mut input = self.tool_input.as_object()?.clone();
        match rewrite {
            Rewrite::Spawn { spawn, brief, .. } => {
                let mut arguments = CLAUDE.spawn_arguments(spawn.clone());
                let offered = arguments.remove("prompt");
                let parents = self
                    .given("prompt")
                    .filter(|&words| Some(words) != offered.as_deref());
                let parents = parents.map(|words| format!("Your parent adds: {words}"));
                let prompt =
                    Vec::from_iter(brief.clone().or(offered).into_iter().chain(parents)).join("\n");
                arguments.insert("prompt", prompt);
                input.extend(
                    arguments
                        .into_iter()
                        .map(|(key, value)| (key.into(), value.into())),
                );
                // hcx would not see into a worktree of Claude Code's.
                input.remove("isolation");
            }
            Rewrite::IntoCopy(copy) => {
                let redirect = Redirect {
                    copy,
                    folder: self.cwd.as_deref()?,
                };
                let (key, value) = match self.command() {
                    Some(line) => (
                        "command",
                        redirect.command(line, &Environment::home().ok()?.copy_script(copy)),
                    ),
                    None if self.tool_name.starts_with("mcp__") => return None,
                    None => self.path().map(|(key, path)| (key, redirect.path(&path)))?,
                };
                input.insert(key.into(), value.into());
            }
            Rewrite::Wait { .. } => return None,
        }
        Some(input.into())
    }

    /// It never says `allow`, which would skip the user's own approval.
    fn for_model(&self, verdict: &HookVerdict) -> Option<Value> {
        let refusal = verdict
            .refusal
            .as_ref()
            .map(|reason| format!("hcx: {reason}"));
        let context = clip(&verdict.context.join("\n"), MAX_CONTEXT_BYTES);
        let blocking = |reason: String| json!({ "decision": "block", "reason": clip(format!("{reason}\n{context}").trim_end(), MAX_CONTEXT_BYTES) });
        let mut output = json!({ "hookEventName": self.hook_event_name });
        match (self.hook_event_name.as_str(), &verdict.halt) {
            ("PostToolBatch", Some(halt)) => {
                return Some(
                    json!({ "continue": false, "stopReason": format!("hcx: {}", halt.reason) }),
                );
            }
            ("UserPromptSubmit", Some(halt)) => {
                return Some(blocking(format!("hcx: {}", halt.reason)));
            }
            ("Stop" | "SubagentStop" | "PreSkillShellCommand", _) => return refusal.map(blocking),
            ("PostCompact" | "SessionEnd", _) => return None,
            ("PreToolUse", _) if let Some(reason) = refusal => {
                (
                    output["permissionDecision"],
                    output["permissionDecisionReason"],
                ) = ("deny".into(), clip(&reason, MAX_CONTEXT_BYTES).into());
            }
            ("PreToolUse", _)
                if let Some(input) = verdict.rewrite.as_ref().and_then(|it| self.rewritten(it)) =>
            {
                output["updatedInput"] = input
            }
            _ if context.is_empty() => return None,
            _ => {}
        }
        if !context.is_empty() {
            output["additionalContext"] = context.into();
        }
        Some(json!({ "hookSpecificOutput": output }))
    }
}

/// JavaScript writes half of a surrogate pair as an escape, which is no text. An event that did not parse would let its call through.
fn without_lone_surrogates(mut bytes: Vec<u8>) -> Vec<u8> {
    let is_half = |bytes: &[u8], at: usize, digits: &[u8]| {
        bytes
            .get(at..at + 6)
            .is_some_and(|it| it.starts_with(b"\\ud") && digits.contains(&it[3]))
    };
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        if is_half(&bytes, at, b"89ab") && is_half(&bytes, at + 6, b"cdef") {
            at += 10;
        } else if is_half(&bytes, at, b"89abcdef") {
            bytes[at + 2..at + 6].copy_from_slice(b"fffd");
        }
        at += 2;
    }
    bytes
}

impl Payload for HookInput {
    fn event(&self) -> Option<HookEvent> {
        Some(HookEvent {
            host: HostId::Claude,
            session: self.session_id.clone(),
            thread: self.thread().clone(),
            turn: self.turn.clone(),
            kind: self.kind()?,
            transcript: self.transcript(),
        })
    }

    fn caller(&self) -> Caller {
        // A worker that this thread starts gets no more than the thread may do unasked.
        let sandbox = self.permission_mode.as_deref().map(|mode| match mode {
            "bypassPermissions" => Sandbox::DangerFullAccess,
            "acceptEdits" | "auto" => Sandbox::WorkspaceWrite,
            _ => Sandbox::ReadOnly,
        });
        let model = self
            .model
            .as_deref()
            .map(|model| (CLAUDE.model_for)(model).into());
        let thread_info = ThreadInfo {
            host: Some(HostId::Claude),
            session: Some(self.session_id.clone()),
            model,
            sandbox,
            ..ThreadInfo::default()
        };
        Caller::of_hook(self.thread().clone(), thread_info)
    }

    fn thread_dir(&self) -> Option<&Path> {
        self.project_folder.as_deref().or(self.cwd.as_deref())
    }

    fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref()
    }

    /// A tool that reads is put to the rules as the command that would show the same file.
    fn tool_input(&self) -> ToolInput {
        let read = self
            .path()
            .filter(|_| ["Read", "Grep"].contains(&self.tool_name.as_str()));
        let read =
            read.and_then(|(_, path)| shlex::try_join(["cat", &path.to_string_lossy()]).ok());
        // An approval is for the same command again, whatever words describe it then.
        let mut arguments = self.tool_input.clone();
        if let (Some(fields), Some(_)) = (arguments.as_object_mut(), self.command()) {
            fields.shift_remove("description");
        }
        ToolInput {
            json: arguments.to_string(),
            command: self.command().map(String::from).or(read),
            folder: self.cwd.as_ref().map(|it| it.to_string_lossy().into()),
            ..ToolInput::default()
        }
    }

    fn unrecorded_response(&self) -> Option<(ThreadId, [Value; 2])> {
        None
    }

    fn command(&self) -> Option<&str> {
        self.given("command")
            .filter(|_| SHELL_TOOLS.contains(&self.tool_name.as_str()))
    }

    fn unreadable(&self) -> Option<&Error> {
        None
    }

    fn note(&self, home: &Home) -> Result<()> {
        match (&self.turn, &self.tool_use_id) {
            (Some(turn), _) if self.is_persons_prompt() => {
                notes::begin_turn(home, &self.session_id, turn)
            }
            (_, Some(id)) if self.tool_name.starts_with(CLAUDE.own_prefix) => notes::Call {
                caller: self.caller(),
                turn: self.turn.clone(),
            }
            .store(home, id),
            _ => Ok(()),
        }
    }

    fn trespass(&self, home: &Home) -> Option<String> {
        match self.command() {
            Some(line) => {
                guard::judge_command(home, line, self.cwd.as_deref()?, self.agent_id.is_some())
            }
            None => guard::judge_edit(home, &self.edited()?),
        }
    }

    fn precedes_request(&self) -> bool {
        self.is_persons_prompt()
    }

    fn is_waiting(&self) -> bool {
        self.background_tasks
            .iter()
            .any(|task| task["type"] == "subagent" && task["status"] == "running")
    }

    fn encode(&self, verdict: &HookVerdict) -> Option<Value> {
        let mut answer = self.for_model(verdict);
        if !verdict.notices.is_empty() {
            answer.get_or_insert(json!({}))["systemMessage"] =
                format!("hcx: {}", verdict.notices.join("\n")).into();
        }
        answer
    }
}
