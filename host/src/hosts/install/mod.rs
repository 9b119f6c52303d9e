//! What an install into any host has in common: which files it changed, and how each change is taken back.

mod manifest;
mod part;
mod roles;
mod starter;

use jsonc_parser::cst::CstInputValue;
pub use manifest::Manifest;
pub use part::{Entries, Part, Record};
pub use roles::{SKILLS, profiles};
use serde_json::Value;
pub use starter::Starter;

/// A value, as the editor that keeps a JSON file's layout takes it.
pub fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, field)| (key.clone(), json_input(field)))
                .collect(),
        ),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Null => CstInputValue::Null,
    }
}
