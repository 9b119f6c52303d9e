//! The few exact shapes of answer that Codex obeys. Any other shape fails open.

use serde_json::{Value, json};

use super::{EventName, HookInput};
use crate::domain::text::clip;
use crate::domain::{HookVerdict, MAX_CONTEXT_BYTES, Rewrite};
use crate::hosts::codex::patch;
use crate::hosts::redirect::Redirect;

impl HookInput {
    /// The call's arguments after a rewrite. None if they need no change.
    pub(super) fn rewritten(&self, rewrite: &Rewrite) -> Option<Value> {
        match rewrite {
            Rewrite::Spawn { task, spawn, .. } => self.spawn_call().completed(*task, spawn),
            Rewrite::IntoCopy(copy) => {
                let redirect = Redirect {
                    copy,
                    folder: self.cwd.as_deref()?,
                };
                let given = self.tool_input["command"].as_str()?;
                let command = match self.shell_command() {
                    // Codex applies such a patch itself, and only if nothing else is on the line.
                    Some(line) if let Some(folder) = patch::folder_of_lone_patch(line) => {
                        patch::with_paths(line, |path| redirect.path(&folder.join(path)))
                    }
                    Some(line) => redirect.command(
                        line,
                        &crate::config::Environment::home().ok()?.copy_script(copy),
                    ),
                    None => self
                        .is_patch()
                        .then(|| patch::with_paths(given, |path| redirect.path(path.as_ref())))?,
                };
                (command != given).then(|| json!({ "command": command }))
            }
            Rewrite::Wait { min_ms, max_ms } => {
                // Codex's own default is short.
                let asked = self.tool_input["timeout_ms"].as_f64().unwrap_or(0.0) as u64;
                let allowed = asked.max(*min_ms).min(*max_ms);
                let mut arguments = self.tool_input.as_object().cloned().unwrap_or_default();
                arguments.insert("timeout_ms".into(), allowed.into());
                (allowed != asked).then(|| arguments.into())
            }
        }
    }

    pub(super) fn render_for_model(&self, verdict: &HookVerdict) -> Option<Value> {
        let refusal = verdict
            .refusal
            .as_ref()
            .map(|reason| clip(&format!("hcx: {reason}"), MAX_CONTEXT_BYTES));
        // A script can swallow the reason for a denial, so the context repeats it.
        let context: Vec<_> = refusal
            .iter()
            .chain(&verdict.context)
            .map(String::as_str)
            .collect();
        let context = clip(&context.join("\n"), MAX_CONTEXT_BYTES);
        let rewritten = verdict
            .rewrite
            .as_ref()
            .and_then(|rewrite| self.rewritten(rewrite));
        let mut output = json!({ "hookEventName": self.hook_event_name });
        match (self.hook_event_name, &refusal, rewritten) {
            (EventName::Stop | EventName::SubagentStop, ..) => {
                return refusal.map(|_| json!({ "decision": "block", "reason": context }));
            }
            (EventName::PostCompact | EventName::SessionEnd | EventName::Other, ..) => return None,
            (EventName::PreToolUse, Some(reason), _) => {
                output["permissionDecision"] = "deny".into();
                output["permissionDecisionReason"] = reason.as_str().into();
            }
            (EventName::PreToolUse, None, Some(input)) => {
                output["permissionDecision"] = "allow".into();
                output["updatedInput"] = input;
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
