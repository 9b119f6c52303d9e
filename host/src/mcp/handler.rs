//! Lists and calls the tools, whichever transport carries the messages.

use std::pin::Pin;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::config::Toolset;
use crate::domain::{Code, Result};
use crate::engine;
use crate::features::catalogue::CATALOGUE;
use crate::hosts::{self, CallOrigin};
use crate::os::panics::catch_panic;

/// Codex repeats this in the description of every deferred tool.
const INSTRUCTIONS: &str = "Missions, agent mail and project memory.";

/// Whether the client has said that it no longer wants the reply.
pub type IsCancelled = Box<dyn Fn() -> bool + Send>;

pub type Reply<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// Where the calls go.
pub trait Backend: Send + Sync + 'static {
    fn toolsets(self: Arc<Self>) -> Reply<Vec<Toolset>>;

    fn call(
        self: Arc<Self>,
        origin: Option<CallOrigin>,
        tool: &'static engine::Tool,
        arguments: Value,
        is_cancelled: IsCancelled,
    ) -> Reply<Value>;
}

#[derive(Clone)]
pub struct Server(pub Arc<dyn Backend>);

/// Runs work that blocks on a thread of its own. A panic in it would otherwise leave its request unanswered.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(|| catch_panic(work)).await;
    // The task can only have been cancelled, which happens when the runtime shuts down.
    outcome.unwrap_or_else(|_| Code::Busy.refuse("hcx is shutting down.", "Try again."))
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hcx", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // With settings that do not load, or a server that is down, each call says why.
        let toolsets = self
            .0
            .clone()
            .toolsets()
            .await
            .unwrap_or(Toolset::ALL.to_vec());
        Ok(ListToolsResult::with_all_items(
            CATALOGUE.offered_tools(&toolsets).map(describe).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = async {
            let tool = CATALOGUE.find_model_tool(&request.name)?;
            let origin = hosts::origin_of_call(&context.meta)?;
            let is_cancelled = Box::new(move || context.ct.is_cancelled());
            let arguments = request.arguments.unwrap_or_default().into();
            self.0
                .clone()
                .call(origin, tool, arguments, is_cancelled)
                .await
        };
        let result = match outcome.await {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(reply.to_string())]),
            Err(refusal) => {
                CallToolResult::error(vec![ContentBlock::text(refusal.to_json().to_string())])
            }
        };
        Ok(result.into())
    }
}

fn describe(tool: &engine::Tool) -> Tool {
    let hints = ToolAnnotations::new().idempotent(tool.is_idempotent);
    // Codex asks for approval of a tool that is destructive or reaches the open world, unless its settings waive that.
    let hints = match tool.is_read_only() {
        true => hints.read_only(true),
        false => hints.destructive(tool.is_destructive).open_world(false),
    };
    Tool::new(tool.name, tool.about, Arc::new(tool.arguments_schema())).with_annotations(hints)
}
