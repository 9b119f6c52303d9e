//! `hcx mcp`: the tools, over the Model Context Protocol.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};

use crate::codex::{TurnMeta, given_bus_name};
use crate::config::{Environment, Project, Settings, Toolset};
use crate::domain::{AgentId, Code, Result};
use crate::ops::gather::liveness;
use crate::ops::{self, Client};

/// Codex repeats this in the description of every deferred tool.
const INSTRUCTIONS: &str = "Missions, agent mail and project memory.";

/// Serves until stdin closes. Nothing is opened before a call needs it, or kept open after.
pub fn serve_stdio(declared: Option<AgentId>) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::InvalidArgument
            .error(format!("The MCP connection failed: {cause}."), "`hcx mcp` is for an MCP client to run.")
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|cause| failed(&cause))?;
    let server = Server { fallback: declared.unwrap_or_else(generated_name) };
    let outcome = runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|cause| failed(&cause)),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(failed(&cause)),
        }
    });
    // A read of stdin may still be pending.
    runtime.shutdown_background();
    outcome
}

fn generated_name() -> AgentId {
    use std::hash::BuildHasher;
    AgentId::Declared(format!(
        "mcp-{:012x}",
        std::hash::RandomState::new().hash_one(std::process::id()) >> 16
    ))
}

struct Server {
    /// The caller, where a call names no Codex thread.
    fallback: AgentId,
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
        // With settings that do not load, each call says why.
        let settings =
            Environment::home().and_then(|home| Settings::load(&home, &Project::find(".".as_ref())?));
        let toolsets = settings.map_or(Toolset::ALL.to_vec(), |settings| settings.toolsets);
        Ok(ListToolsResult::with_all_items(ops::offered_tools(&toolsets).map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (fallback, meta) = (self.fallback.clone(), Map::clone(&context.meta));
        let outcome = tokio::task::spawn_blocking(move || {
            call(fallback, &meta, &request.name, request.arguments.unwrap_or_default())
        });
        // Without this a panic would leave the call unanswered.
        let outcome = outcome.await.unwrap_or_else(|cause| {
            Code::StorageError.refuse(format!("hcx failed: {cause}."), "Tell the user.")
        });
        let result = match outcome {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(reply.to_string())]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_json().to_string())]),
        };
        Ok(result.into())
    }
}

fn describe(tool: &ops::Tool) -> Tool {
    // With these hints Codex asks for no approval. Nothing is destroyed: the ledger keeps its history.
    let hints = ToolAnnotations::new().idempotent(true);
    let hints =
        if tool.is_read_only() { hints.read_only(true) } else { hints.destructive(false).open_world(false) };
    Tool::new(tool.name, tool.about, Arc::new(tool.arguments_schema())).with_annotations(hints)
}

fn call(
    fallback: AgentId,
    meta: &Map<String, Value>,
    name: &str,
    arguments: Map<String, Value>,
) -> Result<Value> {
    let (tool, meta) = (ops::find_tool(name)?, TurnMeta::read(meta)?);
    let client = Client::new(Environment::load()?, ".".as_ref())?;
    let mut caller = meta.caller().unwrap_or_else(|| fallback.into());
    caller.hooked = caller.id.thread().map(|thread| {
        let witness = client.machine.environment.home.witness(thread);
        witness.is_some_and(|witness| witness.turn == meta.turn_id)
    });
    caller.bus_name = given_bus_name()?;
    caller.process = tool.is_on_the_bus().then(std::process::id).and_then(liveness::identify);
    client.call(caller, tool.name, arguments.into())
}
