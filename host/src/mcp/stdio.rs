//! `hcx mcp`, on the agent's own machine.

use std::io::{BufRead, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;

use super::{Backend, Server};
use crate::codex::{TurnMeta, given_bus_name};
use crate::config::{Environment, Home, Toolset};
use crate::domain::{AgentId, Code, Result};
use crate::ops::gather::{liveness, process};
use crate::ops::operator::about::About;
use crate::ops::{Client, Tool};

/// Serves until stdin closes. Nothing is opened before a call needs it, or kept open after.
pub fn serve_stdio(declared: Option<AgentId>) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::InvalidArgument
            .error(format!("The MCP connection failed: {cause}."), "`hcx mcp` is for an MCP client to run.")
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|cause| failed(&cause))?;
    let fallback = declared.unwrap_or(AgentId::Declared(format!("mcp-{:.12}", process::random_word()?)));
    let ((input, feed), handle) = (tokio::io::duplex(64 << 10), runtime.handle().clone());
    std::thread::Builder::new()
        .spawn(move || pass_on_stdin(&handle, feed))
        .map_err(|cause| failed(&cause))?;
    let outcome = runtime.block_on(async {
        match Server(Arc::new(ThisMachine { fallback })).serve((input, tokio::io::stdout())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|cause| failed(&cause)),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(failed(&cause)),
        }
    });
    // A call may still be waiting for mail.
    runtime.shutdown_background();
    outcome
}

/// A message over the limit is refused here, without being held whole, and the connection goes on.
fn pass_on_stdin(runtime: &Handle, mut feed: DuplexStream) -> std::io::Result<()> {
    #[derive(serde::Deserialize)]
    struct Head {
        id: Value,
    }
    let environment = Environment::load().unwrap_or_else(|_| Environment::at(Home::at(Default::default())));
    let (limit, mut stdin) = (environment.max_request_bytes(), std::io::stdin().lock());
    loop {
        let mut line = Vec::new();
        match stdin.by_ref().take(limit).read_until(b'\n', &mut line)? as u64 {
            0 => return Ok(()),
            read if read < limit || line.ends_with(b"\n") => runtime.block_on(feed.write_all(&line))?,
            _ => {
                stdin.skip_until(b'\n')?;
                let head = String::from_utf8_lossy(&line[..1_000]);
                let head = head.split_once("\"params\"").map(|(head, _)| format!("{head}\"params\":0}}"));
                let id = head.and_then(|head| serde_json::from_str::<Head>(&head).ok()).map(|head| head.id);
                let message = format!("too_large: a message is at most {limit} bytes. Send less at a time.");
                let refusal =
                    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32600, "message": message } });
                std::io::stdout().write_all(format!("{refusal}\n").as_bytes())?;
            }
        }
    }
}

struct ThisMachine {
    /// The caller, where a call names no Codex thread.
    fallback: AgentId,
}

impl Backend for ThisMachine {
    fn toolsets(&self) -> Result<Vec<Toolset>> {
        let client =
            Client { patience: Duration::from_secs(1), ..Client::new(Environment::load()?, ".".as_ref())? };
        let mut toolsets = client.machine.settings.toolsets.clone();
        if client.machine.remote.is_some()
            && let Ok((place, _)) = client.ask::<About>(self.fallback.clone().into(), json!({}))
        {
            toolsets.retain(|set| place.toolsets.contains(set));
        }
        Ok(toolsets)
    }

    fn call(&self, meta: &TurnMeta, tool: &Tool, arguments: Value) -> Result<Value> {
        let client = Client::new(Environment::load()?, ".".as_ref())?;
        let mut caller = meta.caller().unwrap_or_else(|| self.fallback.clone().into());
        caller.hooked = caller.id.thread().map(|thread| {
            let witness = client.machine.environment.home.witness(thread);
            witness.is_some_and(|witness| witness.turn == meta.turn_id)
        });
        caller.bus_name = given_bus_name()?;
        caller.process = tool.is_on_the_bus().then(std::process::id).and_then(liveness::identify);
        client.call(caller, tool.name, arguments)
    }
}
