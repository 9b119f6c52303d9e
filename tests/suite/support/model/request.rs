//! What a host has sent to the model.

use crate::support::Value;

/// One request that Codex made for a thread.
#[derive(Clone)]
pub struct Request {
    pub thread: String,
    pub body: Value,
    /// What hcx should count for the response to it.
    pub tokens: u64,
}

impl Request {
    /// Everything that the thread has been shown, as plain text.
    pub fn shown(&self) -> String {
        let items = self.body["input"].as_array().unwrap().iter();
        items
            .filter(|it| {
                !matches!(
                    it["type"].as_str(),
                    Some("additional_tools" | "function_call" | "custom_tool_call")
                )
            })
            .map(text_of)
            .collect()
    }

    pub fn outputs(&self) -> Vec<String> {
        let items = self.body["input"].as_array().unwrap().iter();
        items
            .filter(|item| {
                item["type"]
                    .as_str()
                    .is_some_and(|kind| kind.ends_with("_output"))
            })
            .map(|it| text_of(&it["output"]))
            .collect()
    }

    /// The replies of hcx's tools.
    pub fn replies(&self) -> Vec<Value> {
        let outputs = self.outputs();
        outputs
            .iter()
            .flat_map(|output| output.lines())
            .filter_map(|line| serde_json::from_str(line.strip_prefix("reply ")?).ok())
            .collect()
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(text_of).collect(),
        Value::Object(fields) => fields.values().map(text_of).collect(),
        _ => String::new(),
    }
}
