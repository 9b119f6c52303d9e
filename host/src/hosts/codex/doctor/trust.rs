//! Whether Codex will run each of hcx's hooks.

use serde_json::{Value, json};

use crate::domain::Result;
use crate::hosts::codex::app_server::Hook;
use crate::hosts::codex::hooks_file;
use crate::hosts::finding::{REINSTALL, problem};
use crate::os::files::read_if_present;

pub fn hook_trust(hooks: &[Hook], config: &Value) -> Result<String> {
    if ["hooks", "codex_hooks"]
        .iter()
        .any(|feature| config["features"][feature] == false)
    {
        return problem(
            "Codex's hooks feature is switched off.",
            "Remove `hooks = false` from [features] in Codex's config.toml.",
        );
    }
    if hooks.is_empty() {
        return problem("Codex loads none of hcx's hooks.", REINSTALL);
    }
    let trust = "Review it with /hooks in Codex, or install again with --trust-hooks.";
    let mut events = hooks_file::groups("");
    events.retain(|(event, group)| {
        ![HOLDING_EVENT, USAGE_EVENT].contains(&event.as_str())
            && !hooks_file::runs_checks(group["hooks"][0]["command"].as_str().unwrap_or_default())
    });
    for (event, group) in &events {
        let is_current = |hook: &Hook| {
            json!(hook.matcher) == group["matcher"]
                && Some(hook.timeout_sec) >= group["hooks"][0]["timeout"].as_u64()
        };

        let candidates = hooks.iter().filter(|hook| {
            hook.event_name.eq_ignore_ascii_case(event) && !hooks_file::runs_checks(&hook.command)
        });
        match candidates.max_by_key(|hook| (hook.enabled, hook.is_trusted(), is_current(hook))) {
            None => problem(format!("The {event} hook is missing."), REINSTALL),
            Some(hook) if !hook.enabled => problem(
                format!("The {event} hook is disabled."),
                "Switch it on with /hooks in Codex.",
            ),
            Some(hook) if hook.trust_status == "modified" => problem(
                format!("The {event} hook was modified after it was trusted, so Codex skips it."),
                trust,
            ),
            Some(hook) if !hook.is_trusted() => problem(
                format!("The {event} hook is untrusted, so Codex skips it."),
                trust,
            ),
            Some(hook) if !is_current(hook) => problem(
                format!(
                    "The {event} hook has another matcher, or a shorter timeout, than hcx needs."
                ),
                "Run `hcx uninstall`, and install again.",
            ),
            Some(_) => Ok(()),
        }?;
    }
    let count = events.len()
        + usize::from(holding(hooks).is_ok())
        + usize::from(counting(hooks).is_ok())
        + usize::from(checks_at_stop(hooks).is_ok());
    Ok(format!("All {count} are trusted."))
}

/// Whether the checks run when a turn ends. An earlier install lacks this hook.
pub fn checks_at_stop(hooks: &[Hook]) -> Result<String> {
    let slow = "To keep a slow check for missions, give it `missions_only = true`.";
    let own: Vec<_> = hooks
        .iter()
        .filter(|hook| hooks_file::runs_checks(&hook.command))
        .collect();
    if own.iter().any(|hook| hook.enabled && hook.is_trusted()) {
        return Ok(format!("A turn that has changed files is checked. {slow}"));
    }
    let state = if own.is_empty() {
        "missing"
    } else {
        "off or untrusted"
    };
    problem(
        format!("The second Stop hook is {state}, so no check runs when a turn ends."),
        format!(
            "Install again with --trust-hooks, or install again and review it with /hooks in Codex. {slow}"
        ),
    )
}

/// An older Codex does not have this event, and an older install lacks its hook.
const HOLDING_EVENT: &str = "PreModelRequest";

/// The same goes for this one.
const USAGE_EVENT: &str = "PostModelRequest";

/// Whether the responses that no transcript shows are counted.
pub fn counting(hooks: &[Hook]) -> Result<String> {
    let has = |event| {
        hooks.iter().any(|hook| {
            hook.event_name.eq_ignore_ascii_case(event) && hook.enabled && hook.is_trusted()
        })
    };
    match (has(USAGE_EVENT), has(HOLDING_EVENT)) {
        (true, _) => Ok("Every response is counted, under --ephemeral too.".into()),
        (false, true) => problem(
            format!(
                "The {USAGE_EVENT} hook is missing or untrusted, so an --ephemeral session is not counted."
            ),
            "Install again with --trust-hooks.",
        ),
        (false, false) => problem(
            "An --ephemeral session is not counted, and a thread that calls no tool is not stopped.",
            "Upgrade Codex, and install again with --trust-hooks.",
        ),
    }
}

/// Whether a thread can be held before its next model request, and what happens at a limit if it cannot.
pub fn holding(hooks: &[Hook]) -> Result<String> {
    let instead = "At a limit, `codex exec` is interrupted. In the terminal UI, and for a task's own limit or a loop, \
         each tool call is delayed by 15 s and denied, so a thread that ignores that still spends slowly.";
    let mut own = hooks
        .iter()
        .filter(|hook| hook.event_name.eq_ignore_ascii_case(HOLDING_EVENT))
        .peekable();
    let is_installed = |hook: &Hook| {
        read_if_present(&hook.source_path)
            .is_ok_and(|text| text.is_some_and(|it| it.contains(HOLDING_EVENT)))
    };
    let (cause, fix) = match own.peek().copied() {
        None if hooks.iter().any(is_installed) => (
            format!("This Codex has no {HOLDING_EVENT} hook"),
            "Upgrade Codex.",
        ),
        None => (format!("The {HOLDING_EVENT} hook is missing"), REINSTALL),
        Some(_) if own.any(|hook| hook.enabled && hook.is_trusted()) => {
            return Ok("A thread at a limit is held before its next model request.".into());
        }
        Some(_) => (
            format!("The {HOLDING_EVENT} hook is off or untrusted"),
            "Review it with /hooks in Codex, or install again with --trust-hooks.",
        ),
    };
    problem(format!("{cause}, so no thread can be held. {instead}"), fix)
}
