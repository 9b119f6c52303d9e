//! `hcx mcp`, on the agent's own machine.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde_json::Value;

use super::framing;
use super::handler::{Backend, IsCancelled, Reply, Server, blocking};
use crate::client::thread_record::ThreadRecord;
use crate::client::{Client, process_cache};
use crate::config::{Environment, Home, Toolset};
use crate::domain::{AgentId, Code, Result};
use crate::engine::{Operation, Tool};
use crate::features::admin::about::About;
use crate::features::bus::mail::Poll;
use crate::hook::resident;
use crate::hosts::{self, CallOrigin, given_bus_name};
use crate::os::{liveness, random};

const BUFFER_BYTES: usize = 64 << 10;
const MAX_WAITING_REFUSALS: usize = 16;
/// A client that has closed stdin may never read what is left for it.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves until stdin closes. Nothing is opened before a call needs it.
pub fn serve_stdio(declared: Option<AgentId>) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::InvalidArgument.error(
            format!("The MCP connection failed: {cause}."),
            "`hcx mcp` is for an MCP client to run.",
        )
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| failed(&cause))?;
    let fallback = declared.unwrap_or(AgentId::Declared(format!("mcp-{:.12}", random::word()?)));
    let environment = Environment::load();
    if let Ok(environment) = &environment {
        process_cache::switch_on(environment)?;
        resident::start(hosts::of_this_process(), environment.clone());
    }
    let limit = environment
        .unwrap_or_else(|_| Environment::at(Home::at(Default::default())))
        .max_request_bytes();
    let outcome = runtime.block_on(async {
        // Where these are pipes, no further thread has to wake up for a message to pass.
        let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
        let (input, feed) = tokio::io::duplex(BUFFER_BYTES);
        let (output, messages) = tokio::io::duplex(BUFFER_BYTES);
        let (refuse, refusals) = tokio::sync::mpsc::channel(MAX_WAITING_REFUSALS);
        tokio::spawn(framing::pass_on_stdin(stdin, feed, refuse, limit));
        let writing = tokio::spawn(framing::pass_on_stdout(messages, refusals, stdout));

        // `pass_on_stdin` holds the lines to hcx's own limit, which is higher than the transport's.
        let transport =
            AsyncRwTransport::new_server(input, output).with_max_line_length(usize::MAX);
        let server = Server(Arc::new(ThisMachine { fallback }));
        let outcome = match server.serve(transport).await {
            Ok(running) => running
                .waiting()
                .await
                .map(drop)
                .map_err(|cause| failed(&cause)),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(failed(&cause)),
        };
        _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, writing).await;
        outcome
    });
    // A call may still be waiting for mail.
    runtime.shutdown_background();
    outcome
}

struct ThisMachine {
    /// The caller, where a call names no Codex thread.
    fallback: AgentId,
}

impl Backend for ThisMachine {
    fn toolsets(self: Arc<Self>) -> Reply<Vec<Toolset>> {
        Box::pin(blocking(move || self.find_toolsets()))
    }

    fn call(
        self: Arc<Self>,
        origin: Option<CallOrigin>,
        tool: &'static Tool,
        arguments: Value,
        is_cancelled: IsCancelled,
    ) -> Reply<Value> {
        Box::pin(blocking(move || {
            self.run(origin, tool, arguments, is_cancelled)
        }))
    }
}

impl ThisMachine {
    fn find_toolsets(&self) -> Result<Vec<Toolset>> {
        let client = Client {
            timeout: Duration::from_secs(1),
            ..Client::new(Environment::load()?, ".".as_ref())?
        };
        let mut toolsets = client.machine.settings.toolsets.clone();
        if client.machine.remote.is_some()
            && let Ok((place, _)) = client.ask(self.fallback.clone().into(), &About {})
        {
            toolsets.retain(|set| place.toolsets.contains(set));
        }
        Ok(toolsets)
    }

    fn run(
        &self,
        origin: Option<CallOrigin>,
        tool: &Tool,
        arguments: Value,
        is_cancelled: IsCancelled,
    ) -> Result<Value> {
        let CallOrigin { mut caller, turn } = origin.unwrap_or_else(|| CallOrigin {
            caller: self.fallback.clone().into(),
            turn: None,
        });
        let (mut client, fault) =
            Client::with_last_good_settings(Environment::load()?, ".".as_ref())?;
        let session = caller.thread_info.session.as_ref().or(caller.id.thread());
        let record = session
            .and_then(|it| ThreadRecord::read(&client.machine.environment.home, it).ok())
            .unwrap_or_default();
        // A mission can still be wound up while a settings file is broken.
        if let Some(fault) = fault.filter(|_| record.mission.is_none()) {
            return Err(fault);
        }
        caller.hooked = caller.id.thread().map(|thread| {
            Some(thread) == session && record.own_call.is_some_and(|call| call.turn == turn)
        });

        // A host may cancel no call when its turn is interrupted, so a poll asks the transcript.
        let host = hosts::of(caller.thread_info.host.unwrap_or_default());
        let polling = caller
            .id
            .thread()
            .cloned()
            .zip(turn)
            .filter(|_| tool.name == Poll::NAME);
        client.is_abandoned = Box::new(move || {
            is_cancelled()
                || polling
                    .as_ref()
                    .is_some_and(|(thread, turn)| host.has_ended(thread, turn))
        });
        caller.bus_name = given_bus_name()?;
        caller.process = tool
            .is_on_the_bus()
            .then(std::process::id)
            .and_then(liveness::identify);
        client.call(caller, tool.name, arguments)
    }
}
