//! What a host has sent to the model.

use crate::support::Value;

/// One request that a host made for a thread.
#[derive(Clone)]
pub struct Request {
    pub thread: String,
    pub body: Value,
    /// What hcx should count for the response to it.
    pub tokens: u64,
}

impl Request {
    /// The conversation. Codex sends a list of items, and Claude Code sends messages that are made of blocks.
    fn items(&self) -> Vec<&Value> {
        fn each(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array()
                .map_or(std::slice::from_ref(list), Vec::as_slice)
                .iter()
        }
        let blocks = each(&self.body["messages"]).flat_map(|message| each(&message["content"]));
        each(&self.body["input"])
            .chain(each(&self.body["system"]))
            .chain(blocks)
            .collect()
    }

    /// Everything that the thread has been shown, as plain text.
    pub fn shown(&self) -> String {
        let is_shown = |item: &&Value| {
            !matches!(
                item["type"].as_str(),
                Some("additional_tools" | "function_call" | "custom_tool_call" | "tool_use")
            )
        };
        self.items()
            .into_iter()
            .filter(is_shown)
            .map(text_of)
            .collect()
    }

    pub fn outputs(&self) -> Vec<String> {
        let output = |item: &Value| match item["type"].as_str()? {
            "tool_result" => Some(text_of(&item["content"])),
            kind => kind.ends_with("_output").then(|| text_of(&item["output"])),
        };
        self.items().into_iter().filter_map(output).collect()
    }

    /// The replies of hcx's tools. A script of Codex's marks them.
    pub fn replies(&self) -> Vec<Value> {
        let mark = if self.is_claudes() { "" } else { "reply " };
        let outputs = self.outputs();
        let lines = outputs.iter().flat_map(|output| output.lines());
        lines
            .filter_map(|line| serde_json::from_str(line.strip_prefix(mark)?).ok())
            .filter(Value::is_object)
            .collect()
    }

    pub fn is_claudes(&self) -> bool {
        self.body.get("messages").is_some()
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
