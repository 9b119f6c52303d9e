//! `hcx call`: the tools, for scripts.

use super::bus::return_mail;
use super::terminal::output::{Output, print_json};
use super::terminal::shell::{Identity, client, read_text};
use crate::domain::{Caller, Code, Result, json};
use crate::engine::Operation;
use crate::features::bus::mail::Poll;
use crate::features::catalogue::CATALOGUE;
use crate::hosts::given_bus_name;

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
        let tool = CATALOGUE.find_model_tool(&self.tool)?;
        let client = client()?;
        let limit = client.machine.environment.max_request_bytes();
        let text = if self.arguments == "-" {
            read_text("-".as_ref(), limit)?
        } else {
            self.arguments
        };
        json::require_few_values("The input", text.as_bytes())?;
        let arguments = serde_json::from_str(&text).map_err(|cause| {
            Code::InvalidArgument.error(
                format!("The arguments are not JSON: {cause}."),
                "Pass one object, in single quotes or on stdin.",
            )
        })?;
        let caller = Caller {
            bus_name: given_bus_name()?,
            ..self.identity.caller()?
        };
        let claims_mail = tool.name == Poll::NAME
            && serde_json::Value::get(&arguments, "claim") != Some(&false.into());
        let reply = client.call(caller.clone(), tool.name, arguments)?;
        let shown = print_json(&reply);
        if shown.is_err() && claims_mail {
            return_mail(&client, caller, serde_json::from_value(reply)?)?;
        }
        shown
    }
}

pub fn schema() -> Result<()> {
    let tools = CATALOGUE.model_tools().map(|tool| {
        let schemas = serde_json::json!({ "description": tool.about, "arguments": tool.arguments_schema(), "reply": tool.reply_schema() });
        (tool.name, schemas)
    });
    print_json(&serde_json::json!({ "tools": serde_json::Value::from_iter(tools) }))
}
