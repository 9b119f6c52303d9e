//! Edits Codex's `hooks.json`. Trust is keyed by a hook's position, so nobody else's ever moves.

use jsonc_parser::cst::{CstNode, CstObject, CstRootNode};
use serde_json::{Map, Value, json};

use crate::conventions::CHECKS_VARIABLE;
use crate::hosts::install::json_input;

const TEMPLATE: &str = include_str!("../../../../.codex/hooks.json");

const GUARDING_EVENT: &str = "PreToolUse";
const ON_FAILURE: &str = "onFailure";

type Edit<T> = Result<T, String>;

/// The file as hcx would write it, with `command` as every hook's.
pub fn template(command: &str) -> String {
    let quoted = json!(command).to_string();
    TEMPLATE.replace("hcx hook\"", &quoted[1..])
}

/// Each group of hooks, with its event. A group has one hook.
pub fn groups(command: &str) -> Vec<(String, Value)> {
    let file: Value = serde_json::from_str(&template(command)).unwrap_or_default();
    let events = file["hooks"].as_object().into_iter().flatten();
    events
        .flat_map(|(event, groups)| {
            groups
                .as_array()
                .into_iter()
                .flatten()
                .map(|group| (event.clone(), group.clone()))
        })
        .collect()
}

/// Whether this is the hook that runs the checks.
pub fn runs_checks(command: &str) -> bool {
    command.starts_with(CHECKS_VARIABLE)
}

pub fn is_ours(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let words = words
        .get(usize::from(runs_checks(command))..)
        .unwrap_or_default();
    matches!(words, [program, verb] if verb == "hook" && program.rsplit('/').next() == Some("hcx"))
}

fn parse(text: &str) -> Edit<(CstRootNode, CstObject)> {
    // Codex reads plain JSON, and the editor would accept more.
    serde_json::from_str::<Map<String, Value>>(text).map_err(|cause| cause.to_string())?;
    let root = CstRootNode::parse(text, &Default::default()).map_err(|cause| cause.to_string())?;
    let events = root
        .object_value()
        .and_then(|file| file.object_value_or_create("hooks"))
        .ok_or("`hooks` is not an object")?;
    Ok((root, events))
}

fn handlers(group: &CstNode) -> Vec<CstNode> {
    group
        .as_object()
        .and_then(|group| group.array_value("hooks"))
        .map(|it| it.elements())
        .unwrap_or_default()
}

fn command_of(handler: &CstNode) -> Option<String> {
    Some(handler.to_serde_value()?["command"].as_str()?.into())
}

fn is_our_handler(handler: &CstNode) -> bool {
    command_of(handler).is_some_and(|command| is_ours(&command))
}

/// Adds hcx's hooks after the others. One that is there is rewritten only if the file is `untouched` by the user.
pub fn install(text: &str, command: &str, untouched: bool) -> Edit<String> {
    if text.trim().is_empty() {
        return Ok(template(command));
    }
    let (root, events) = parse(text)?;
    let fails_closed = guarding_handlers(&events).iter().any(blocks_on_failure);
    for (event, group) in groups(command) {
        let present = events
            .array_value_or_create(&event)
            .ok_or(format!("hooks.{event} is not a list"))?;
        let wanted = group["hooks"][0]["command"].as_str().unwrap_or_default();
        let is_it = |handler: &CstNode| {
            command_of(handler)
                .is_some_and(|it| is_ours(&it) && runs_checks(&it) == runs_checks(wanted))
        };
        let found = present
            .elements()
            .into_iter()
            .find_map(|it| Some((handlers(&it).into_iter().find(is_it)?, it)));
        match found {
            None => _ = present.append(json_input(&group)),
            Some((_, old))
                if untouched
                    && handlers(&old).len() == 1
                    && old.to_serde_value().as_ref() != Some(&group) =>
            {
                old.as_object()
                    .map(|old| old.replace_with(json_input(&group)));
            }
            Some((old, _))
                if command != "hcx hook" && command_of(&old).as_deref() != Some(wanted) =>
            {
                old.as_object()
                    .and_then(|old| old.get("command"))
                    .inspect(|old| old.set_value(wanted.into()));
            }
            Some(_) => {}
        }
    }
    // Once it has been chosen, a later install keeps it.
    if fails_closed {
        fail_closed(&root.to_string())
    } else {
        Ok(root.to_string())
    }
}

/// Has Codex block a tool call when hcx's hook cannot run. Only that event gets it: a missing hcx must not keep the person
/// from prompting, or a turn from ending.
pub fn fail_closed(text: &str) -> Edit<String> {
    let (root, events) = parse(text)?;
    for handler in guarding_handlers(&events) {
        match handler.get(ON_FAILURE) {
            Some(property) => property.set_value("block".into()),
            None => _ = handler.append(ON_FAILURE, "block".into()),
        }
    }
    Ok(root.to_string())
}

/// hcx's own handlers for the event before a tool call.
fn guarding_handlers(events: &CstObject) -> Vec<CstObject> {
    let groups = events
        .array_value(GUARDING_EVENT)
        .map(|it| it.elements())
        .unwrap_or_default();
    groups
        .iter()
        .flat_map(handlers)
        .filter(is_our_handler)
        .filter_map(|it| it.as_object())
        .collect()
}

fn blocks_on_failure(handler: &CstObject) -> bool {
    handler
        .to_serde_value()
        .is_some_and(|fields| fields[ON_FAILURE] == "block")
}

/// Empty if nothing else is in the file.
pub fn uninstall(text: &str) -> Edit<String> {
    let (root, events) = parse(text)?;
    let mut found = false;
    for event in events.properties() {
        let mut groups = event
            .array_value()
            .map(|it| it.elements())
            .unwrap_or_default();
        let ours: Vec<_> = groups
            .iter()
            .flat_map(handlers)
            .filter(is_our_handler)
            .collect();
        if ours.is_empty() {
            continue;
        }
        found = true;
        ours.into_iter().for_each(CstNode::remove);
        // An emptied group stays while a later one depends on its position.
        while let Some(emptied) = groups.pop_if(|last| handlers(last).is_empty()) {
            emptied.remove();
        }
        if groups.is_empty() {
            event.remove();
        }
    }
    Ok(match root.to_serde_value() {
        _ if !found => text.into(),
        Some(left) if left == json!({ "hooks": {} }) => String::new(),
        _ => root.to_string(),
    })
}
