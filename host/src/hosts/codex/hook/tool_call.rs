//! What one of Codex's tool calls does, as told by its name and arguments.

use serde_json::json;

use super::HookInput;
use crate::conventions::CODEX;
use crate::domain::{ChildRef, Digest, Execution, ToolAction, ToolCall, task_named_in};
use crate::hosts::codex::patch;
use crate::hosts::codex::spawn::{Protocol, SpawnCall};

impl HookInput {
    /// The files that the call edits, in full where Codex says which folder it runs in.
    pub(super) fn edited_paths(&self) -> Vec<String> {
        let folder = self.cwd.clone().unwrap_or_default();
        let edited = match self.shell_command() {
            Some(command) => patch::edited_by_shell(command),
            None if self.is_patch() => {
                let patch = self.tool_input.get("command").unwrap_or(&self.tool_input);
                patch::edited_by_patch(patch.as_str().unwrap_or_default())
            }
            None => vec![],
        };
        edited
            .iter()
            .map(|path| folder.join(path).to_string_lossy().into())
            .collect()
    }

    pub(super) fn tool_call(&self) -> ToolCall {
        let execution = match (self.review_only, &self.parent_tool_use_id) {
            (Some(true), _) => Execution::DryRun,
            (_, Some(_)) if self.is_patch() => Execution::PartOfEarlierCall,
            _ => Execution::Normal,
        };
        let identity = |id| json!([id, self.turn_id, self.tool_name, self.tool_input]).to_string();
        ToolCall {
            name: self.tool_name.clone(),
            fingerprint: self
                .tool_use_id
                .as_ref()
                .map(|id| Digest::of(identity(id)).into()),
            action: self.action(),
            execution,
            input: None,
            unwritten: None,
        }
    }

    pub(super) fn action(&self) -> ToolAction {
        let name = self.tool_name.as_str();
        // The namespace in front of the multi-agent tools is the user's to choose.
        let is = |tools: &[&str]| {
            !name.starts_with("mcp__") && tools.iter().any(|tool| name.ends_with(tool))
        };
        match name.strip_prefix(CODEX.own_prefix) {
            Some(tool) => ToolAction::Own { tool: tool.into() },
            None if is(&[CODEX.spawn_tool]) => ToolAction::Spawn(self.spawn_call().request()),
            None if is(&[CODEX.wake_tool, "send_input", "resume_agent"]) => ToolAction::Wake {
                target: self.target(),
            },
            None if is(&[CODEX.wait_tool]) => ToolAction::Wait,
            None if is(&["interrupt_agent", "close_agent", "list_agents"]) => ToolAction::Oversee,
            None => ToolAction::Work {
                edits: self.edited_paths(),
            },
        }
    }

    pub(super) fn spawn_call(&self) -> SpawnCall {
        let is_v1 = matches!(
            self.tool_name.as_str(),
            "spawn_agent" | "multi_agent_v1spawn_agent"
        );
        SpawnCall::new(
            if is_v1 { Protocol::V1 } else { Protocol::V2 },
            &self.tool_input,
        )
    }

    /// The child that this call gives more work to, which wakes it. A model gives it as a name, a path or a thread id.
    pub(super) fn target(&self) -> Option<ChildRef> {
        let written = ["target", "id"]
            .iter()
            .find_map(|key| self.tool_input.get(key)?.as_str())?;
        match task_named_in(written) {
            Some(task) => Some(ChildRef::Name {
                task,
                name: written.rsplit('/').next()?.into(),
            }),
            None => written.parse().ok().map(ChildRef::Thread),
        }
    }

    pub(super) fn is_patch(&self) -> bool {
        self.tool_name == "apply_patch"
    }

    pub(super) fn shell_command(&self) -> Option<&str> {
        if self.tool_name == "Bash" {
            self.tool_input.get("command")?.as_str()
        } else {
            None
        }
    }
}
