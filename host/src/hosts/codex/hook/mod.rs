//! What Codex sends a hook.

mod answer;
mod tool_call;

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::transcript;
use crate::domain::{
    Caller, Code, Error, HookEvent, HookKind, HookVerdict, HostId, Result, SpawnRequest,
    StartReason, ThreadId, ThreadInfo, ToolAction, ToolInput, json, task_named_in,
};
use crate::hosts::host::Payload;
use crate::os::clock;

/// Room for any patch that a model can write.
const MAX_INPUT_BYTES: u64 = 32 << 20;
/// Of a longer input, this much more is skipped to find out whose call it is.
const MAX_SKIPPED_BYTES: u64 = 1 << 30;
/// The fields that Codex fills in itself, and that are therefore small and plain whatever a model has written.
const PLAIN_FIELDS: [&str; 15] = [
    "hook_event_name",
    "session_id",
    "agent_id",
    "cwd",
    "workspace_cwd",
    "transcript_path",
    "agent_transcript_path",
    "model",
    "turn_id",
    "source",
    "tool_name",
    "tool_use_id",
    "parent_tool_use_id",
    "review_only",
    "stop_hook_active",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum EventName {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostCompact,
    PreModelRequest,
    PostModelRequest,
    SubagentStart,
    SubagentStop,
    Stop,
    SessionEnd,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HookInput {
    hook_event_name: EventName,
    /// Always the root's id.
    session_id: ThreadId,
    agent_id: Option<ThreadId>,
    cwd: Option<PathBuf>,
    workspace_cwd: Option<PathBuf>,
    transcript_path: Option<PathBuf>,
    agent_transcript_path: Option<PathBuf>,
    model: Option<String>,
    turn_id: Option<String>,
    source: Option<String>,
    prompt: Option<String>,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    tool_use_id: Option<String>,
    parent_tool_use_id: Option<String>,
    review_only: Option<bool>,
    token_usage: Option<Value>,
    response_id: Option<String>,
    #[serde(default)]
    stop_hook_active: bool,
    /// Why the parts that a model or a person wrote are missing, if they could not be read.
    #[serde(skip)]
    unreadable: Option<Error>,
}

impl HookInput {
    /// Fails only if the input is no event at all.
    pub fn read(mut stdin: impl Read) -> Result<Self> {
        let hint = "`hcx hook` is for Codex to run, with one event as JSON on stdin.";
        let mut bytes = Vec::new();
        stdin
            .by_ref()
            .take(MAX_INPUT_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| {
                Code::InvalidArgument
                    .error(format!("The hook's input is not valid: {cause}."), hint)
            })?;
        let is_whole = bytes.len() as u64 <= MAX_INPUT_BYTES;
        let parsed = if is_whole {
            json::parse("The hook's input", &bytes, hint)
        } else {
            Code::TooLarge.refuse(
                format!("The hook's input is over {MAX_INPUT_BYTES} bytes."),
                "Make smaller calls.",
            )
        };
        let Err(cause) = parsed else { return parsed };

        let mut rest = std::io::BufReader::new(stdin.take(MAX_SKIPPED_BYTES));
        let mut input = serde_json::Deserializer::from_reader(bytes.chain(&mut rest));
        // Codex writes the call's arguments after all that is needed to deny it.
        let has_enough = |next: &str, found: &Map<String, Value>| {
            !is_whole
                && next == "tool_input"
                && ["hook_event_name", "session_id", "tool_name"]
                    .iter()
                    .all(|key| found.contains_key(*key))
        };
        let salvaged = Value::from(json::salvage(&mut input, &PLAIN_FIELDS, has_enough));
        let Ok(input) = Self::deserialize(salvaged) else {
            return Err(cause);
        };
        // Codex takes a hook that closes its input early for one that failed, and lets the call through.
        _ = std::io::copy(&mut rest, &mut std::io::sink());
        let hint = "Make the call again with smaller, plainer arguments.".into();
        Ok(Self {
            unreadable: Some(Error { hint, ..cause }),
            ..input
        })
    }

    fn thread(&self) -> &ThreadId {
        self.agent_id.as_ref().unwrap_or(&self.session_id)
    }
}

impl Payload for HookInput {
    fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref()
    }

    fn unrecorded_response(&self) -> Option<(ThreadId, [Value; 2])> {
        let usage = self
            .token_usage
            .as_ref()
            .filter(|_| self.transcript_path.is_none())?;
        let line = |kind, payload| json!({ "timestamp": clock::now().to_string(), "type": kind, "payload": payload });
        let header = json!({ "id": self.thread(), "session_id": self.session_id, "cwd": self.cwd });
        Some((
            self.thread().clone(),
            [
                line("session_meta", header),
                line(
                    "token_usage_record",
                    json!({ "response_id": self.response_id, "model": self.model, "usage": usage }),
                ),
            ],
        ))
    }

    fn command(&self) -> Option<&str> {
        self.shell_command()
    }

    fn unreadable(&self) -> Option<&Error> {
        self.unreadable.as_ref()
    }

    fn caller(&self) -> Caller {
        let thread_info = ThreadInfo {
            host: Some(HostId::Codex),
            session: Some(self.session_id.clone()),
            model: self.model.clone(),
            ..ThreadInfo::default()
        };
        Caller::of_hook(self.thread().clone(), thread_info)
    }

    /// For a shell call or a patch, `cwd` is wherever the model chose to run it. The hook's own process always starts
    /// in the thread's directory.
    fn thread_dir(&self) -> Option<&Path> {
        let is_models_choice = self.tool_name == "Bash" || self.is_patch();
        let named = if is_models_choice {
            &self.workspace_cwd
        } else {
            &self.cwd
        };
        named.as_deref()
    }

    fn event(&self) -> Option<HookEvent> {
        let kind = match self.hook_event_name {
            EventName::SessionStart => HookKind::SessionStart(match self.source.as_deref() {
                Some("resume") => StartReason::Resume,
                Some("compact") => StartReason::Compaction,
                _ => StartReason::New,
            }),
            EventName::UserPromptSubmit if *self.thread() == self.session_id => {
                HookKind::RootPrompt
            }
            EventName::UserPromptSubmit => HookKind::ChildPrompt {
                task: self.prompt.as_deref().and_then(task_named_in),
            },
            EventName::PreToolUse => HookKind::BeforeTool(self.tool_call().into()),
            EventName::PostToolUse => match self.action() {
                ToolAction::Spawn(request) => HookKind::AfterSpawn(SpawnRequest {
                    fingerprint: self.tool_call().fingerprint,
                    ..request
                }),
                ToolAction::Wait => HookKind::AfterWait,
                _ => return None,
            },
            EventName::PostCompact => HookKind::Compacted,
            EventName::PreModelRequest => HookKind::BeforeRequest,
            EventName::SubagentStart => HookKind::ChildStart,
            EventName::SubagentStop | EventName::Stop => HookKind::Stop {
                was_refused: self.stop_hook_active,
            },
            EventName::SessionEnd => HookKind::SessionEnd,
            EventName::PostModelRequest | EventName::Other => return None,
        };
        // SubagentStop puts the parent's transcript in the usual place.
        let transcript = match self.hook_event_name {
            EventName::SubagentStop => &self.agent_transcript_path,
            _ => &self.transcript_path,
        };
        Some(HookEvent {
            host: HostId::Codex,
            session: self.session_id.clone(),
            thread: self.thread().clone(),
            turn: self.turn_id.clone(),
            transcript: transcript
                .as_deref()
                .map(|path| transcript::own(path, self.thread())),
            kind,
        })
    }

    fn tool_input(&self) -> ToolInput {
        ToolInput {
            is_redacted: false,
            place: None,
            unsaved: vec![],
            json: self.tool_input.to_string(),
            command: self.shell_command().map(String::from),
            folder: self.cwd.as_ref().map(|it| it.to_string_lossy().into()),
        }
    }

    fn encode(&self, verdict: &HookVerdict) -> Option<Value> {
        if self.hook_event_name == EventName::PreModelRequest {
            return None;
        }
        let mut output = self.render_for_model(verdict).unwrap_or(json!({}));
        if !verdict.notices.is_empty() && self.hook_event_name != EventName::SessionEnd {
            output["systemMessage"] = format!("hcx: {}", verdict.notices.join(" ")).into();
        }
        (output != json!({})).then_some(output)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::Rewrite;

    const CAPTURED: [&str; 2] = [
        include_str!("../../../../../tests/fixtures/codex/0.148.0/hooks.jsonl"),
        include_str!("../../../../../tests/fixtures/codex/0.177.3/hooks.jsonl"),
    ];

    /// What hcx makes of a payload, in a few words.
    fn meaning(input: &HookInput) -> String {
        let Some(event) = input.event() else {
            return "ignored".into();
        };
        match event.kind {
            HookKind::BeforeTool(call) => match call.action {
                ToolAction::Spawn(it) => {
                    format!("spawn {:?} by {}", it.profile.unwrap(), it.task_argument)
                }
                ToolAction::Work { edits: files } => {
                    format!(
                        "work {:?} {files:?}",
                        input.tool_input().command.unwrap_or_default()
                    )
                }
                action => format!("{action:?}"),
            },
            HookKind::AfterSpawn(it) => format!("spawned {:?}", it.name.unwrap_or_default()),
            kind => format!("{kind:?}"),
        }
    }

    #[test]
    fn each_captured_payload_means_what_it_should() {
        // The event's name, its tool or other distinguishing field, and what hcx takes it for.
        let table = [
            ("SessionStart", "startup", "SessionStart(New)"),
            ("SessionStart", "fork", "SessionStart(New)"),
            ("SessionStart", "resume", "SessionStart(Resume)"),
            ("SessionStart", "compact", "SessionStart(Compaction)"),
            ("UserPromptSubmit", "start", "RootPrompt"),
            ("UserPromptSubmit", "V1MSG", "ChildPrompt { task: None }"),
            (
                "PreToolUse",
                "Bash",
                r#"work "env | grep -i codex; echo hi" []"#,
            ),
            (
                "PreToolUse",
                "apply_patch",
                r#"work "" ["/home/user/project/a.txt"]"#,
            ),
            ("PreToolUse", "mcp__probe__ping", r#"work "" []"#),
            ("PreToolUse", "collaborationsend_message", r#"work "" []"#),
            ("PreToolUse", "spawn_agent", r#"spawn "worker" by message"#),
            ("PreToolUse", "coord", r#"spawn "terra" by task_name"#),
            ("PreToolUse", "leaf", r#"spawn "luna" by task_name"#),
            (
                "PreToolUse",
                "collaborationfollowup_task",
                r#"Wake { target: Some(Thread(ThreadId("s0"))) }"#,
            ),
            ("PreToolUse", "collaborationinterrupt_agent", "Oversee"),
            ("PreToolUse", "collaborationwait_agent", "Wait"),
            ("PostToolUse", "spawn_agent", r#"spawned """#),
            ("PostToolUse", "coord", r#"spawned "coord""#),
            ("PostToolUse", "leaf", r#"spawned "leaf""#),
            ("PostToolUse", "collaborationwait_agent", "AfterWait"),
            ("PostCompact", "", "Compacted"),
            ("PreModelRequest", "", "BeforeRequest"),
            ("SubagentStart", "", "ChildStart"),
            ("SessionEnd", "", "SessionEnd"),
            ("Stop", "false", "Stop { was_refused: false }"),
            ("Stop", "true", "Stop { was_refused: true }"),
            ("SubagentStop", "false", "Stop { was_refused: false }"),
            ("SubagentStop", "true", "Stop { was_refused: true }"),
        ];
        let mut unmet = table.to_vec();
        for line in CAPTURED.iter().flat_map(|file| file.lines()) {
            let raw: Value = line.parse().unwrap();
            let fields = [
                "/tool_input/task_name",
                "/tool_name",
                "/source",
                "/prompt",
                "/stop_hook_active",
            ];
            let detail = fields
                .iter()
                .find_map(|field| raw.pointer(field))
                .map(Value::to_string)
                .unwrap_or_default();
            let row = table.iter().find(|(event, wanted, _)| {
                raw["hook_event_name"] == *event && detail.trim_matches('"') == *wanted
            });
            unmet.retain(|it| Some(it) != row);
            assert_eq!(
                meaning(&HookInput::read(line.as_bytes()).unwrap()),
                row.map_or("ignored", |it| it.2),
                "{line}"
            );
        }
        assert_eq!(unmet, []);
    }

    #[test]
    fn each_captured_payload_names_its_own_thread() {
        for line in CAPTURED.iter().flat_map(|file| file.lines()) {
            let raw: Value = line.parse().unwrap();
            let input = HookInput::read(line.as_bytes()).unwrap();
            let Some(event) = input.event() else { continue };
            let thread = raw
                .get("agent_id")
                .unwrap_or(&raw["session_id"])
                .as_str()
                .unwrap();
            assert_eq!(
                input.caller().id.to_string(),
                format!("codex:{thread}"),
                "{line}"
            );
            assert_eq!(
                json!([event.session, event.turn]),
                json!([raw["session_id"], raw["turn_id"]]),
                "{line}"
            );
            assert_eq!(
                json!(input.caller().thread_info.model),
                raw["model"],
                "{line}"
            );
            // Codex names each transcript after its thread, which shows that this is not the parent's.
            assert!(
                event
                    .transcript
                    .as_ref()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .ends_with(&format!("{thread}.jsonl")),
                "{line}"
            );
            assert!(
                event
                    .tool_call()
                    .is_none_or(|call| call.fingerprint.is_some()),
                "{line}"
            );
        }
    }

    const FIELDS: [&str; 12] = [
        "agent_id",
        "cwd",
        "transcript_path",
        "model",
        "turn_id",
        "source",
        "prompt",
        "tool_name",
        "tool_input",
        "tool_use_id",
        "stop_hook_active",
        "a_later_field",
    ];

    fn any_json() -> impl Strategy<Value = Value> {
        let text = prop_oneof![
            ".*",
            "(Bash|apply_patch|.*spawn_agent|mcp__hcx__.*)",
            "(cd .* && )?apply_patch\n\\*\\*\\* Add File:.*"
        ];
        let leaf = prop_oneof![1 => Just(Value::Null), 1 => any::<i64>().prop_map(Value::from), 6 => text.prop_map(Value::from)];
        leaf.prop_recursive(2, 8, 3, |inner| {
            prop::collection::vec(("command|target|timeout_ms|task_name|message", inner), 0..3)
                .prop_map(Value::from_iter)
        })
    }

    proptest! {
        #[test]
        fn any_payload_is_refused_or_read_the_same_on_a_server(
            event in "PreToolUse|SubagentStop|UserPromptSubmit|Later",
            fields in prop::collection::vec((prop::sample::select(&FIELDS), any_json()), 0..5),
        ) {
            let mut payload = Value::from_iter(fields);
            payload["hook_event_name"] = event.into();
            payload["session_id"] = "root".into();
            let Ok(input) = HookInput::read(payload.to_string().as_bytes()) else { return Ok(()) };
            input.edited_paths();
            input.rewritten(&Rewrite::Wait { min_ms: 9, max_ms: 99 });
            let sent = json!(input.event());
            prop_assert_eq!(&json!(Option::<HookEvent>::deserialize(&sent).unwrap()), &sent);
            prop_assert!(!input.caller().id.to_string().contains('/'), "an id names a file in the home");
        }

        #[test]
        fn a_denial_stays_one_and_within_bounds(reason in ".*", context in ".+", times in 0..3_000usize) {
            let verdict = HookVerdict { context: vec![context.repeat(times)], ..HookVerdict::refuse(reason.repeat(times)) };
            let input = HookInput::read(&br#"{"hook_event_name":"PreToolUse","session_id":"root"}"#[..]).unwrap();
            let output = input.encode(&verdict).unwrap()["hookSpecificOutput"].take();
            prop_assert_eq!(&output["permissionDecision"], "deny");
            prop_assert!(output["additionalContext"].as_str().unwrap().len() < 8_000);
        }
    }
}
