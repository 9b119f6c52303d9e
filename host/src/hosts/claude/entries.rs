//! hcx's entries in one of Claude Code's JSON files, among the user's own.

use jsonc_parser::cst::{CstObject, CstRootNode};
use serde_json::{Map, Value};

use super::settings;
use crate::hosts::install::{Entries, Record, json_input};

pub struct JsonEntries(pub Value);

impl Entries for JsonEntries {
    fn add_to(&self, text: &str, _: bool) -> Result<String, String> {
        edit(text, |file| add(file, &self.0))
    }

    fn remove_from(&self, text: &str, _: Option<&Record>) -> Result<String, String> {
        // A file that has nothing of hcx's need not even parse.
        if !text.contains("hcx") {
            return Ok(text.into());
        }
        let left = edit(text, |file| {
            remove(file, &self.0);
            Ok(())
        })?;
        let is_empty =
            serde_json::from_str(&left).is_ok_and(|it: Map<String, Value>| it.is_empty());
        Ok(if is_empty { "{}\n".into() } else { left })
    }

    fn is_blank(text: &str) -> bool {
        text.trim() == "{}"
    }
}

fn edit(
    text: &str,
    change: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<String, String> {
    let text = if text.trim().is_empty() {
        "{\n}\n"
    } else {
        text
    };
    // Claude Code reads plain JSON, and the editor would accept more.
    serde_json::from_str::<Map<String, Value>>(text).map_err(|cause| cause.to_string())?;
    let root = CstRootNode::parse(text, &Default::default()).map_err(|cause| cause.to_string())?;
    change(&root.object_value_or_set())?;
    Ok(root.to_string())
}

fn is_our_group(group: &Value) -> bool {
    matches!(group["hooks"].as_array().map(Vec::as_slice), Some([hook]) if hook["command"].as_str().is_some_and(settings::is_our_hook))
}

/// A value that the user has set stays. A hook of hcx's is replaced, since its program may have moved.
fn add(object: &CstObject, entries: &Value) -> Result<(), String> {
    for (key, wanted) in entries.as_object().into_iter().flatten() {
        match wanted {
            _ if object.get(key).is_none() => _ = object.append(key, json_input(wanted)),
            Value::Object(_) if key != "hcx" => add(
                &object
                    .object_value(key)
                    .ok_or(format!("{key} is not an object"))?,
                wanted,
            )?,
            Value::Array(items) => {
                let list = object
                    .array_value(key)
                    .ok_or(format!("{key} is not a list"))?;
                list.elements()
                    .into_iter()
                    .filter(|it| {
                        it.to_serde_value()
                            .is_some_and(|it| is_our_group(&it) && !items.contains(&it))
                    })
                    .for_each(|it| it.remove());
                let present: Vec<_> = list
                    .elements()
                    .iter()
                    .filter_map(|it| it.to_serde_value())
                    .collect();
                items
                    .iter()
                    .filter(|item| !present.contains(item))
                    .for_each(|item| _ = list.append(json_input(item)));
            }
            _ => {}
        }
    }
    Ok(())
}

fn remove(object: &CstObject, entries: &Value) {
    for (key, ours) in entries.as_object().into_iter().flatten() {
        let Some(property) = object.get(key) else {
            continue;
        };
        let is_spent = match (ours, property.object_value(), property.array_value()) {
            _ if key == "hcx" => true,
            (_, Some(inner), _) => {
                remove(&inner, ours);
                inner.properties().is_empty()
            }
            (Value::Array(items), _, Some(list)) => {
                list.elements()
                    .into_iter()
                    .filter(|it| {
                        it.to_serde_value()
                            .is_some_and(|it| is_our_group(&it) || items.contains(&it))
                    })
                    .for_each(|it| it.remove());
                list.elements().is_empty()
            }
            _ => property.value().and_then(|it| it.to_serde_value()).as_ref() == Some(ours),
        };
        if is_spent {
            property.remove();
        }
    }
}
