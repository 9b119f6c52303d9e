//! `hcx call`: the tools, for scripts.

use std::io::Read;

use super::output::{Output, print_json};
use super::{Identity, client};
use crate::domain::{Code, Result};

#[derive(clap::Args)]
pub struct Call {
    /// Such as task_get
    tool: String,
    /// A JSON object, or - to read it from stdin
    #[arg(default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    identity: Identity,
}

impl Call {
    pub fn run(self, _: &Output) -> Result<()> {
        let (tool, client) = (crate::ops::find_tool(&self.tool)?, client()?);
        let invalid = |cause: &dyn std::fmt::Display| {
            Code::InvalidArgument.error(
                format!("The arguments are not JSON: {cause}."),
                "Pass one object, in single quotes or on stdin.",
            )
        };
        let mut text = self.arguments;
        if text == "-" {
            // An artifact's text may be escaped to several times its size.
            let limit = client.machine.environment.max_artifact_bytes * 3 + (4 << 20);
            let mut bytes = Vec::new();
            std::io::stdin().take(limit + 1).read_to_end(&mut bytes).map_err(|cause| invalid(&cause))?;
            if bytes.len() as u64 > limit {
                return Code::TooLarge.refuse(
                    format!("The arguments are over {limit} bytes."),
                    "Store large content in pieces.",
                );
            }
            text = String::from_utf8(bytes).map_err(|cause| invalid(&cause))?;
        }
        let arguments =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| invalid(&cause))?;
        print_json(&client.call(self.identity.caller()?, tool.name, arguments)?)
    }
}

pub fn schema() -> Result<()> {
    let tools = crate::ops::model_tools().map(|tool| {
        let schemas = serde_json::json!({ "description": tool.about, "arguments": tool.arguments_schema(), "reply": tool.reply_schema() });
        (tool.name, schemas)
    });
    print_json(&serde_json::json!({ "tools": serde_json::Value::from_iter(tools) }))
}
