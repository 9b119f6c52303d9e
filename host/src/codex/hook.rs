//! What Codex sends a hook, and the few exact shapes of answer that it obeys. Any other shape fails open.

use crate::domain::TokenName;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Protocol;
use crate::domain::{AgentId, Caller, Code, Digest, Sighting, ThreadId, text::clip};

/// Codex cuts the middle out of anything much longer.
pub const MAX_CONTEXT_BYTES: usize = 7_900;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostCompact,
    SubagentStart,
    SubagentStop,
    Stop,
    SessionEnd,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookInput {
    #[serde(rename = "hook_event_name")]
    pub event: HookEvent,
    /// Always the root's id.
    #[serde(rename = "session_id")]
    pub session: ThreadId,
    agent_id: Option<ThreadId>,
    pub cwd: Option<PathBuf>,
    transcript_path: Option<PathBuf>,
    agent_transcript_path: Option<PathBuf>,
    model: Option<String>,
    pub turn_id: Option<String>,
    source: Option<String>,
    pub prompt: Option<String>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    tool_use_id: Option<String>,
    #[serde(default)]
    pub stop_hook_active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    /// One of hcx's own.
    Own,
    Spawn(Protocol),
    /// Starts another turn in a child.
    Wake,
    Wait,
    /// Stops or lists children.
    Oversee,
    Other,
}

impl HookInput {
    pub fn is_root(&self) -> bool {
        self.agent_id.as_ref().is_none_or(|thread| *thread == self.session)
    }

    pub fn place_under(&mut self, token: &TokenName) {
        (self.session, self.agent_id) =
            (self.session.under(token), self.agent_id.as_ref().map(|it| it.under(token)));
    }

    pub fn caller(&self) -> Caller {
        let thread = self.agent_id.as_ref().unwrap_or(&self.session).clone();
        let sighting = Sighting {
            session: Some(self.session.clone()),
            model: self.model.clone(),
            ..Sighting::default()
        };
        Caller { sighting, hooked: Some(true), ..AgentId::Thread(thread).into() }
    }

    /// The calling thread's own. SubagentStop puts the parent's in the usual place.
    pub fn transcript(&self) -> Option<&PathBuf> {
        if self.event == HookEvent::SubagentStop {
            self.agent_transcript_path.as_ref()
        } else {
            self.transcript_path.as_ref()
        }
    }

    pub fn is_roots_prompt(&self) -> bool {
        self.event == HookEvent::UserPromptSubmit && self.is_root()
    }

    pub fn without_prompt_of_root(self) -> Self {
        Self { prompt: self.prompt.clone().filter(|_| !self.is_root()), ..self }
    }

    pub fn is_resume(&self) -> bool {
        self.source.as_deref() == Some("resume")
    }

    pub fn is_compaction(&self) -> bool {
        self.source.as_deref() == Some("compact")
    }

    pub fn tool_kind(&self) -> ToolKind {
        let name = self.tool_name.as_str();
        // The namespace in front of the multi-agent tools is the user's to choose.
        let is = |tools: &[&str]| tools.iter().any(|tool| name.ends_with(tool));
        match name {
            _ if name.starts_with("mcp__hcx__") => ToolKind::Own,
            _ if name.starts_with("mcp__") => ToolKind::Other,
            "spawn_agent" | "multi_agent_v1spawn_agent" => ToolKind::Spawn(Protocol::V1),
            _ if is(&["spawn_agent"]) => ToolKind::Spawn(Protocol::V2),
            _ if is(&["followup_task", "send_input", "resume_agent"]) => ToolKind::Wake,
            _ if is(&["wait_agent"]) => ToolKind::Wait,
            _ if is(&["interrupt_agent", "close_agent", "list_agents"]) => ToolKind::Oversee,
            _ => ToolKind::Other,
        }
    }

    pub fn calls_own_tool(&self, tool: &str) -> bool {
        self.tool_name.strip_prefix("mcp__hcx__") == Some(tool)
    }

    /// The same for two deliveries of one tool call. None where Codex gave it no id.
    pub fn call_fingerprint(&self) -> Option<Digest> {
        Some(Digest::of(
            json!([self.tool_use_id.as_ref()?, self.turn_id, self.tool_name, self.tool_input]).to_string(),
        ))
    }

    pub fn shell_command(&self) -> Option<&str> {
        self.tool_input.get("command")?.as_str().filter(|_| self.tool_name == "Bash")
    }

    /// The child that a wake is meant for: a name, a path or a thread id.
    pub fn target(&self) -> Option<&str> {
        ["target", "id"].iter().find_map(|key| self.tool_input.get(key)?.as_str())
    }

    /// The arguments of a wait that lasts `milliseconds`, unless it already does.
    pub fn wait_lengthened_to(&self, milliseconds: u64) -> Option<Value> {
        let mut arguments = self.tool_input.as_object().cloned().unwrap_or_default();
        let asked =
            arguments.insert("timeout_ms".into(), milliseconds.into()).and_then(|asked| asked.as_u64());
        (asked.unwrap_or(0) < milliseconds).then(|| arguments.into())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// Why the tool call or the stop is refused.
    pub refusal: Option<String>,
    pub updated_input: Option<Value>,
    pub context: Vec<String>,
    /// Whether the session is in a mission from now on, where this event settles that.
    pub in_mission: Option<bool>,
    /// The steps that failed without changing the answer. A code holds no content.
    pub faults: Vec<(String, Code)>,
}

impl Answer {
    pub fn refuse(reason: impl ToString) -> Self {
        Self { refusal: Some(reason.to_string()), ..Self::default() }
    }

    pub fn tell(context: impl IntoIterator<Item = String>) -> Self {
        Self { context: context.into_iter().collect(), ..Self::default() }
    }

    /// What to print. None is no opinion.
    pub fn render(&self, event: HookEvent) -> Option<Value> {
        let refusal = self.refusal.as_ref().map(|reason| clip(&format!("hcx: {reason}"), MAX_CONTEXT_BYTES));
        // A script can swallow the reason for a denial, so the context repeats it.
        let context: Vec<_> = refusal.iter().chain(&self.context).map(String::as_str).collect();
        let context = clip(&context.join("\n"), MAX_CONTEXT_BYTES);
        let mut output = json!({ "hookEventName": event });
        match (event, &refusal, &self.updated_input) {
            (HookEvent::Stop | HookEvent::SubagentStop, ..) => {
                return refusal.map(|_| json!({ "decision": "block", "reason": context }));
            }
            (HookEvent::PostCompact | HookEvent::SessionEnd | HookEvent::Other, ..) => return None,
            (HookEvent::PreToolUse, Some(reason), _) => {
                output["permissionDecision"] = "deny".into();
                output["permissionDecisionReason"] = reason.as_str().into();
            }
            (HookEvent::PreToolUse, None, Some(input)) => {
                output["permissionDecision"] = "allow".into();
                output["updatedInput"] = input.clone();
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
            (payload["hook_event_name"], payload["session_id"]) = (event.into(), "root".into());
            let Ok(input) = serde_json::from_value::<HookInput>(payload) else { return Ok(()) };
            let read = |it: &HookInput| {
                let spawn = crate::codex::SpawnCall::new(Protocol::V1, &it.tool_input).task();
                (it.caller().id, it.tool_kind(), it.call_fingerprint(), it.wait_lengthened_to(9), spawn, crate::codex::patch::edited_by(it))
            };
            prop_assert_eq!(read(&input), read(&serde_json::from_value(json!(input)).unwrap()));
            prop_assert!(!input.caller().id.to_string().contains('/'), "an id names a file in the home");
        }

        #[test]
        fn a_denial_stays_one_and_within_bounds(reason in ".*", context in ".+", times in 0..3_000usize) {
            let answer = Answer { context: vec![context.repeat(times)], ..Answer::refuse(reason.repeat(times)) };
            let output = answer.render(HookEvent::PreToolUse).unwrap()["hookSpecificOutput"].take();
            prop_assert_eq!(&output["permissionDecision"], "deny");
            prop_assert!(output["additionalContext"].as_str().unwrap().len() < 8_000);
        }
    }
}
