//! Rules in the settings, approvals, packs, and the administrator's settings.

mod approvals;
mod matching;
mod packs;
mod presets;
mod settings;

use crate::support::*;
use crate::{assert_denied, assert_has};

const NO_PUSH: &str =
    "[[rules]]\ncommands = ['git push']\nmessage = 'Leave pushing to a person.'\n";

fn run(thread: &Thread, command: &str) -> Value {
    thread.tool("Bash", json!({ "command": command }))
}

fn patch_text(path: &str, line: &str) -> String {
    format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch")
}

fn patch(thread: &Thread, path: &str, line: &str) -> Value {
    thread.tool("apply_patch", json!({ "command": patch_text(path, line) }))
}

fn is_denied(answer: &Value) -> bool {
    answer["permissionDecision"] == "deny"
}
